"""Times each command and option on a small and a large input, from the files to the report. Other flags go to each fit."""

import argparse
import json
import math
import os
import random
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LAGWALK = os.environ.get("LAGWALK", str(ROOT / "target/release/lagwalk"))
# Converged; not converged; stopped at the time limit.
RESULTS_WRITTEN = (0, 3, 4, 5)
FITS = ("cells", "network", "plate", "sample")

SIZES = {
    "small": {"cells": 25, "many": 1000, "readings": 70, "replicates": 2, "rows": 100},
    "large": {"cells": 600, "many": 100_000, "readings": 400, "replicates": 30, "rows": 20_000},
}
CELLS = "simulate cells --cells {cells} --frames 50 --dt 0.8 --birth-mean 22 --delay-mean 9 --death-mean 0.03"
NOISE = "--scale 13 --offset 150 --noise-floor 40 --noise-cv 0.02 --frame-noise 0.03"
FIT_CELLS = "cells simulated/traces.csv --death-rate simulated/death_rates.csv"
PLATE = "simulate plate --readings {readings} --replicates {replicates} --half-dose 25 --hill 1.6"
FIT_PLATE = (
    "plate simulated/readings.csv --layout simulated/layout.csv --blank sample=blank --density OD600"
    " --channel reporter --inducer dose"
)
SAMPLE = "sample dose_response/model.toml"


def network(example: str, flags: str = "") -> list[str]:
    model = f"networks/{example}.toml"
    return [f"simulate network {model} --cells {{cells}}", f"network {model} simulated/traces.csv {flags}"]


# The last command of each is the one that is timed.
JOBS = {
    "`cells`": [CELLS, FIT_CELLS],
    "`cells`, fluorescence": [f"{CELLS} {NOISE}", FIT_CELLS],
    "`cells --death-rate fit`": [CELLS, "cells simulated/traces.csv --death-rate fit"],
    **{
        f"`cells {option}`": [f"{CELLS} {truth}", f"{FIT_CELLS} {option}"]
        for option, truth in {
            "--method gibbs": "",
            "--prior mdip": "",
            "--delay fixed": "--delay fixed",
            "--delay lognormal": "--delay lognormal",
            "--delay weibull": "--delay weibull",
            "--onset fit": "--onset-mean 4",
            "--basal fit": "--basal-mean 2",
            "--production decaying": "--decay-mean 0.03",
            "--pooling none": "",
            "--pooling complete": "--birth-cv 0 --delay-cv 0 --shape-cv 0",
            "--sensitivity": "",
        }.items()
    },
    **{f"`network`, {name}": network(name) for name in ["feedback", "cascade", "bursts", "dimerization"]},
    "`network --method gibbs`, feedback": network("feedback", "--method gibbs"),
    "`plate`": [PLATE, FIT_PLATE],
    "`plate --delay fit`": [f"{PLATE} --delay 20min", f"{FIT_PLATE} --delay fit"],
    "`plate --likelihood appendix --moves kde`": [PLATE, f"{FIT_PLATE} --likelihood appendix --moves kde"],
    "`sample`": [SAMPLE],
    "`sample --moves kde`": [f"{SAMPLE} --moves kde"],
    "`sample --temperatures 16`": [f"{SAMPLE} --temperatures 16"],
    "`simulate cells`, many": ["simulate cells --cells {many}"],
    "`simulate network`, many": ["simulate network networks/feedback.toml --cells {many}"],
    "`cells --dry-run`, many": ["simulate cells --cells {many}", f"{FIT_CELLS} --dry-run"],
    "`convert`": [PLATE, "convert simulated/readings.csv"],
    "`report`": [CELLS, FIT_CELLS, "report fit"],
    "`resume` to twice the ESS": [CELLS, f"{FIT_CELLS} --checkpoint-every 100ms", "resume fit --ess 1600"],
}


def write_doses(folder: Path, rows: int) -> None:
    lines = ["strain,dose,response"]
    for row in range(rows):
        strain, top = [("wild", 120), ("mutant", 70), ("tagged", 100)][row % 3]
        dose = math.exp(random.uniform(0, 5))
        lines.append(f"{strain},{dose:.3f},{random.gauss(5 + top / (1 + (20 / dose) ** 1.4), 6):.2f}")
    (folder / "dose_response/doses.csv").write_text("\n".join(lines))


def time_job(commands: list[str], size: dict[str, int], flags: list[str]) -> str:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "examples")
        subprocess.run([LAGWALK, "examples", "--out", folder], check=True, capture_output=True)
        write_doses(folder, size["rows"])
        for command in commands:
            words = command.format(**size).split()
            words += ["--seed", "7"] * (words[0] in (*FITS, "simulate")) + flags * (words[0] in FITS)
            began = time.perf_counter()
            done = subprocess.run([LAGWALK, *words], check=False, cwd=folder, capture_output=True, text=True)
            seconds = time.perf_counter() - began
            if done.returncode not in RESULTS_WRITTEN:
                raise SystemExit(f"lagwalk {' '.join(words)}\n{done.stderr}")
        if words[0] not in FITS or "--dry-run" in words:
            return f"{seconds:.2f} | "
        convergence = json.loads((folder / "fit/run.json").read_text())["convergence"]
    steps = f"{convergence['warm_up_steps']:,} + {convergence['steps']:,}"
    return f"{seconds:.2f} | {steps}{'' if convergence['converged'] else ', not converged'}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--only", nargs="+", default=[""], metavar="WORD", help="time the jobs whose names hold one")
    arguments, flags = parser.parse_known_args()
    print("| Command | Small: seconds | Steps | Large: seconds | Steps |\n" + "| --- " * 5 + "|")
    for name, commands in JOBS.items():
        if any(word in name for word in arguments.only):
            random.seed(7)
            print(f"| {name} | {' | '.join(time_job(commands, size, flags) for size in SIZES.values())} |", flush=True)


if __name__ == "__main__":
    main()
