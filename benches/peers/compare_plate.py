"""lagwalk plate beside emcee, in walker-steps per second: 1,000 walkers on 96 wells x 100 times x 2 channels."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
CIRCUIT = ["--circuit", str(HERE / "plate.toml")]
WALKERS, STEPS = 1000, 300


def emcee_speed() -> float:
    return float(subprocess.check_output([sys.executable, str(HERE / "ensemble_plate.py"), "40"]))


def lagwalk_speed(folder: str, flags: list[str]) -> float:
    """After warm-up, with the recording of draws and the diagnostics counted."""
    fit = ["lagwalk", "plate", "simulated/readings.csv", "--layout", "simulated/layout.csv", "--blank", "sample=blank"]
    # Readings are two minutes apart, so this window holds 100.
    fit += [*CIRCUIT, "--from", "120min", "--until", "319min", "--moves", "stretch", "--force", "--seed", "1"]
    fit += ["--walkers", str(WALKERS), "--steps", str(STEPS), *flags]
    # So few stretch moves don't converge, which is status 3.
    if subprocess.run(fit, cwd=folder, capture_output=True, check=False).returncode not in (0, 3):
        sys.exit(f"failed: {' '.join(fit)}")
    return WALKERS * STEPS / json.loads(Path(folder, "fit/run.json").read_text())["timings"]["sampling_s"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    peer = statistics.median(emcee_speed() for _ in range(options.repeats))
    print(f"| Sampler | Walker-steps/s | Against the peer |\n| --- | --- | --- |\n| emcee | {peer:,.0f} | 1.0 |")
    with tempfile.TemporaryDirectory() as folder:
        simulate = ["lagwalk", "simulate", "plate", *CIRCUIT, "--readings", "165", "--interval", "2min", "--seed", "1"]
        subprocess.run(simulate, cwd=folder, check=True, capture_output=True)
        for likelihood in ["appendix", "correlated"]:
            flags = ["--likelihood", likelihood, "--device", options.device]
            speed = statistics.median(lagwalk_speed(folder, flags) for _ in range(options.repeats))
            print(f"| lagwalk --likelihood {likelihood} | {speed:,.0f} | {speed / peer:.1f} |", flush=True)


if __name__ == "__main__":
    main()
