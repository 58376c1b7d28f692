"""lagwalk plate beside emcee, or on a GPU NumPyro AIES, on 96 wells x 100 times x 2 channels."""

import statistics
import subprocess
import tempfile

from timed import CONVERGED, HEADER, HERE, IS_TRIAL, arguments, run_lagwalk, run_peer, show, time_lagwalk, time_peer

CIRCUIT = ["--circuit", str(HERE / "plate.toml")]
WALKERS = 200 if IS_TRIAL else 1000


def compare_steps(fit: list[str], device: str, repeats: int) -> None:
    """Stretch moves after warm-up, with lagwalk's recording of draws and its diagnostics counted."""
    peer, peer_steps, steps = ("aies", 10_000, 10_000) if device == "gpu" else ("emcee", 40, 300)
    if IS_TRIAL:
        peer_steps = steps = 16
    runs = [run_peer("ensemble_plate.py", device, peer, "stretch", WALKERS, peer_steps) for _ in range(repeats)]
    speeds = {peer: WALKERS * peer_steps / statistics.median(run["stepping_seconds"] for run in runs)}
    for likelihood in ["appendix", "correlated"]:
        flags = ["--likelihood", likelihood, "--moves", "stretch", "--walkers", str(WALKERS), "--steps", str(steps)]
        # So few stretch moves don't converge, which is status 3.
        runs = [run_lagwalk([*fit, *flags, "--device", device], seed, (*CONVERGED, 3)) for seed in range(repeats)]
        seconds = statistics.median(run["timings"]["sampling_s"] for run in runs)
        speeds[f"lagwalk --likelihood {likelihood}"] = WALKERS * steps / seconds
    print("| Sampler | Walker-steps/s | Against the peer |\n| --- | --- | --- |")
    for name, speed in speeds.items():
        print(f"| {name} | {speed:,.0f} | {speed / speeds[peer]:.1f} |", flush=True)


def main() -> None:
    options = arguments(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        simulate = ["lagwalk", "simulate", "plate", *CIRCUIT, "--readings", "165", "--interval", "2min", "--seed", "1"]
        subprocess.run([*simulate, "--out", folder], check=True, capture_output=True)
        fit = ["plate", f"{folder}/readings.csv", "--layout", f"{folder}/layout.csv", "--blank", "sample=blank"]
        # Readings are two minutes apart, so this window holds 100.
        fit += [*CIRCUIT, "--from", "120min", "--until", "319min"]
        compare_steps(fit, options.device, min(options.seeds, 3))

        peer, walkers, steps = ("aies", WALKERS, 2500) if options.device == "gpu" else ("emcee", 128, 2500)
        timing = time_peer("ensemble_plate.py", options.device, peer, "de", walkers, 40 if IS_TRIAL else steps)
        variants = [["--likelihood", "appendix", "--ess", f"{timing.ess:.0f}"], ["--ess", f"{timing.ess:.0f}"]]
        print(f"\n{HEADER}")
        own = {" ".join(["lagwalk", *flags]): time_lagwalk(fit + flags, options) for flags in variants}
        show({f"{peer}, `de`, {walkers} walkers": timing}, own)


if __name__ == "__main__":
    main()
