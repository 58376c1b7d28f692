"""Times whole runs of lagwalk and of the peers' scripts, and prints them side by side."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
# A trial only shows that the steps work: sizes are tiny, fits are cut short, and the peers run on the CPU.
IS_TRIAL = bool(os.environ.get("LAGWALK_TRIAL"))
# Status 5 is a fit that converged and failed its check, as an approximate likelihood may on many cells.
CONVERGED = (0, 5)
HEADER = (
    "| Sampler | Seconds | ESS | ESS/s | Against the peer | ESS/s without start-up | Against the peer |\n"
    "| --- | --- | --- | --- | --- | --- | --- |"
)


@dataclass
class Timing:
    seconds: float
    ess: float
    # Spent on imports, reading, compiling and writing.
    overhead: float

    @property
    def speed(self) -> float:
        return self.ess / self.seconds

    @property
    def bare_speed(self) -> float:
        return self.ess / (self.seconds - self.overhead)


def show(peers: dict[str, Timing], own: dict[str, Timing]) -> None:
    """Prints the peer that is best with start-up and the one that is best without, then lagwalk's runs."""
    whole = max(peers, key=lambda name: peers[name].speed)
    bare = max(peers, key=lambda name: peers[name].bare_speed)
    for name, one in {whole: peers[whole], bare: peers[bare], **own}.items():
        print(
            f"| {name} | {one.seconds:.3g} | {one.ess:,.0f} | {one.speed:,.0f} | {one.speed / peers[whole].speed:.1f}"
            f" | {one.bare_speed:,.0f} | {one.bare_speed / peers[bare].bare_speed:.1f} |",
            flush=True,
        )


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--seeds", type=int, default=5, help="runs of lagwalk, of which the median is shown")
    return parser


def run_peer(script: str, device: str, *arguments: object) -> dict[str, Any]:
    """What a peer's script prints, and the seconds that its process took."""
    environment = {**os.environ, "JAX_PLATFORMS": "cuda" if device == "gpu" and not IS_TRIAL else "cpu"}
    began = time.perf_counter()
    printed = subprocess.check_output([sys.executable, HERE / script, *map(str, arguments)], env=environment)
    return {**json.loads(printed), "process_seconds": time.perf_counter() - began}


def time_peer(script: str, device: str, *arguments: object) -> Timing:
    result = run_peer(script, device, *arguments)
    return Timing(result["process_seconds"], result["ess"], result["process_seconds"] - result["stepping_seconds"])


def run_lagwalk(arguments: list[str], seed: int = 1, statuses: tuple[int, ...] = CONVERGED) -> dict[str, Any]:
    """A fit's run.json, with the seconds and the peak memory of its process."""
    if IS_TRIAL:
        arguments, statuses = [*arguments, "--max-time", "1s"], (*statuses, 3, 4)
    with tempfile.TemporaryDirectory() as out, tempfile.TemporaryFile("w+") as words:
        began = time.perf_counter()
        command = ["lagwalk", *arguments, "--seed", str(seed), "--out", out]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=words, stderr=words).pid, 0)
        seconds = time.perf_counter() - began
        if os.waitstatus_to_exitcode(status) not in statuses:
            words.seek(0)
            sys.exit(f"failed: {' '.join(command)}\n{words.read()}")
        record = json.loads(Path(out, "run.json").read_text())
    return {**record, "process_seconds": seconds, "peak_bytes": usage.ru_maxrss * 1024}


def timing_of(record: dict[str, Any]) -> Timing:
    quantities, timings = record["convergence"]["quantities"].values(), record["timings"]
    ess = min(min(quantity["ess_bulk"], quantity["ess_mean"]) for quantity in quantities)
    stepping = timings["warm_up_s"] + timings["sampling_s"] - timings["compilation_s"]
    return Timing(record["process_seconds"], ess, record["process_seconds"] - stepping)


def time_lagwalk(arguments: list[str], options: argparse.Namespace) -> Timing:
    """The run of median speed over some seeds."""
    timings = [timing_of(run_lagwalk([*arguments, "--device", options.device], seed)) for seed in range(options.seeds)]
    median = statistics.median_low(timing.speed for timing in timings)
    return next(timing for timing in timings if timing.speed == median)
