"""lagwalk sample on three posteriordb cases: beside emcee to an ESS of 4,000, or on a GPU beside NumPyro to 40,000."""

import shutil
import tempfile
from itertools import product
from pathlib import Path

from timed import HEADER, IS_TRIAL, Timing, arguments, show, time_lagwalk, time_peer

MODELS = Path(__file__).parents[2] / "tests/data/models"
LIMIT_SECONDS = 5


def time_peers(data: Path, device: str) -> dict[str, Timing]:
    if device == "gpu":
        return {
            f"NumPyro {sampler.upper()}, {chains} chains": time_peer("numpyro_sample.py", device, data, sampler, chains)
            for sampler, chains in product(["aies", "nuts"], [64] if IS_TRIAL else [1024, 4096])
        }
    return {
        f"emcee, `{move}`, {walkers} walkers": time_peer("emcee_sample.py", device, data, move, walkers, LIMIT_SECONDS)
        for move, walkers in product(["stretch", "de", "kde"], [64, 256, 1024])
    }


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("data", type=Path, help="the folder of the cases' CSV files")
    options = parser.parse_args()

    print(HEADER)
    for model in sorted(MODELS.glob("*.toml"))[: 1 if IS_TRIAL else None]:
        data = options.data / f"{model.stem}.csv"
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(data, folder)
            fit = ["sample", str(shutil.copy(model, folder)), "--ess", "40000" if options.device == "gpu" else "4000"]
            show(time_peers(data, options.device), {f"lagwalk on `{model.stem}`": time_lagwalk(fit, options)})


if __name__ == "__main__":
    main()
