"""lagwalk sample beside emcee at its best, on three posteriordb cases, each run to an ESS of 4,000."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

from timed import HEADER, Timing, time_lagwalk

MODELS = Path(__file__).parents[2] / "tests/data/models"
SETTINGS = list(product(["stretch", "de", "kde"], [64, 256, 1024]))
LIMIT_SECONDS = 5


def time_emcee(data: Path, move: str, walkers: int) -> tuple[Timing, Timing]:
    """The whole process, and its steps alone."""
    script = Path(__file__).with_name("emcee_sample.py")
    began = time.perf_counter()
    printed = subprocess.check_output([sys.executable, script, data, move, str(walkers), str(LIMIT_SECONDS)])
    result = json.loads(printed)
    return Timing(time.perf_counter() - began, result["ess"]), Timing(result["seconds"], result["ess"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the cases' CSV files")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()

    print(HEADER)
    for model in sorted(MODELS.glob("*.toml")):
        data = options.data / f"{model.stem}.csv"
        runs = {f"{move}, {walkers} walkers": time_emcee(data, move, walkers) for move, walkers in SETTINGS}
        whole = max(runs, key=lambda setting: runs[setting][0].ess_per_second)
        stepping = max(runs, key=lambda setting: runs[setting][1].ess_per_second)
        peer = runs[whole][0]
        print(peer.row(f"`{model.stem}`: emcee, {whole}", peer))
        print(runs[stepping][1].row(f"emcee, {stepping}, its steps alone", peer))
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(data, folder)
            fit = ["sample", str(shutil.copy(model, folder)), "--ess", "4000", "--device", options.device]
            print(time_lagwalk(fit).row("lagwalk", peer), flush=True)


if __name__ == "__main__":
    main()
