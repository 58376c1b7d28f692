"""How often the 90% intervals of lagwalk plate hold the truth, over simulated plates whose truths differ."""

import argparse
import csv
import json
import random
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

NAMES = ["half_dose", "hill", "max_rate", "basal_rate", "decay"]


def simulate(folder: str, seed: int) -> dict[str, float]:
    draw = random.Random(seed)
    top = 10 ** draw.uniform(3.7, 5)
    values = [
        10 ** draw.uniform(1, 2),
        draw.uniform(1, 3),
        top,
        top * draw.uniform(0.005, 0.1),
        draw.uniform(0.02, 0.8),
    ]
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in zip(NAMES, values)]
    flags += ["--replicates", str(draw.choice([2, 3, 8])), "--interval", draw.choice(["5min", "10min"])]
    command = ["lagwalk", "simulate", "plate", "--well-cv", "0.1", "--seed", str(seed), "--force", *flags]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return dict(zip(NAMES, values))


def fit(folder: str, seed: int, likelihood: str, truth: dict[str, float]) -> list[str]:
    """The columns of the table that this fit counts towards."""
    command = ["lagwalk", "plate", "simulated/readings.csv", "--layout", "simulated/layout.csv", "--density", "OD600"]
    command += ["--channel", "reporter", "--inducer", "dose", "--blank", "sample=blank", "--likelihood", likelihood]
    command += ["--walkers", "128", "--max-time", "1min", "--device", "cpu", "--seed", str(seed), "--force"]
    command += ["--allow-misfit"]
    status = subprocess.run(command, cwd=folder, capture_output=True, check=False).returncode
    if status not in (0, 3):
        raise SystemExit(f"failed on plate {seed}: {' '.join(command)}")
    rows = {row["name"]: row for row in csv.DictReader(Path(folder, "fit/summary.csv").read_text().splitlines())}
    passed = json.loads(Path(folder, "fit/run.json").read_text())["findings"]["fit_check"]["passed"]
    held = [name for name in NAMES if float(rows[name]["q05"]) <= truth[name] <= float(rows[name]["q95"])]
    return held + ["converged"] * (status == 0) + ["fit check passed"] * passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plates", type=int, default=240)
    plates = parser.parse_args().plates

    counts: dict[str, Counter[str]] = {"correlated": Counter(), "appendix": Counter()}
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(1, plates + 1):
            truth = simulate(folder, seed)
            for likelihood, count in counts.items():
                count.update(fit(folder, seed, likelihood, truth))
    columns = [*NAMES, "converged", "fit check passed"]
    print("| Likelihood |", " | ".join(columns), "|\n" + "| --- " * (len(columns) + 1) + "|")
    for likelihood, count in counts.items():
        print(f"| {likelihood} |", " | ".join(f"{count[column] / plates:.1%}" for column in columns), "|")


if __name__ == "__main__":
    main()
