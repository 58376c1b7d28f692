"""Simulates and fits an example network through the command line."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
LAGWALK = os.environ.get("LAGWALK", str(ROOT / "target/release/lagwalk"))
RESULTS_WRITTEN = (0, 3, 4, 5)


def simulate_and_fit(
    example: str, seed: int, simulation: list[str], fit: list[str]
) -> tuple[dict[str, float], dict[str, Any]]:
    """The true values, and the fit's run.json."""
    model = str(ROOT / "examples/networks" / f"{example}.toml")
    with tempfile.TemporaryDirectory() as folder:
        for words in (["simulate", "network", model, *simulation], ["network", model, "simulated/traces.csv", *fit]):
            command = [LAGWALK, *words, "--seed", str(seed)]
            done = subprocess.run(command, check=False, cwd=folder, capture_output=True, text=True)
            if done.returncode not in RESULTS_WRITTEN:
                raise SystemExit(done.stderr)
        truth = json.loads(Path(folder, "simulated/simulation.json").read_text())["truth"]
        return truth, json.loads(Path(folder, "fit/run.json").read_text())
