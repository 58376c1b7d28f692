"""Times whole runs of the lagwalk command."""

import json
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

SEEDS = range(1, 16)


@dataclass
class Timing:
    seconds: float
    ess: float

    @property
    def ess_per_second(self) -> float:
        return self.ess / self.seconds

    def row(self, label: str, peer: "Timing") -> str:
        ratio = self.ess_per_second / peer.ess_per_second
        return f"| {label} | {self.seconds:.3f} | {self.ess:,.0f} | {self.ess_per_second:,.0f} | {ratio:.1f} |"


HEADER = "| Sampler | Seconds | ESS | ESS/s | Against the peer |\n| --- | --- | --- | --- | --- |"


def time_lagwalk(arguments: list[str]) -> Timing:
    """The run of median speed over a few seeds, from starting the process to its last file."""
    timings = []
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as out:
            began = time.perf_counter()
            subprocess.run(["lagwalk", *arguments, "--seed", str(seed), "--out", out], check=True, capture_output=True)
            seconds = time.perf_counter() - began
            quantities = json.loads(Path(out, "run.json").read_text())["convergence"]["quantities"]
        timings.append(
            Timing(seconds, min(min(quantity["ess_bulk"], quantity["ess_mean"]) for quantity in quantities.values()))
        )
    median = statistics.median_low(timing.ess_per_second for timing in timings)
    return next(timing for timing in timings if timing.ess_per_second == median)
