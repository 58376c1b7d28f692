"""lagwalk cells beside NumPyro NUTS, in effective samples per second of the slowest population quantity."""

import tempfile

from simulate_cells import write
from timed import HEADER, IS_TRIAL, arguments, show, time_lagwalk, time_peer


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("files", nargs="*", help="counts, with a column per cell, and death rates [default: simulated]")
    parser.add_argument("--cells", type=int, help="cells to simulate [default: 40, or 10000 on a GPU]")
    options = parser.parse_args()
    is_gpu = options.device == "gpu"

    with tempfile.TemporaryDirectory() as folder:
        cells = options.cells or (8 if IS_TRIAL else 10_000 if is_gpu else 40)
        counts, death = options.files or write(cells, 41, 1, f"{folder}/")
        flags = [counts, death, "--tuned", "--f32", "--rows", "41", *["--warmup", "10"] * IS_TRIAL]
        peers = {
            f"NumPyro NUTS, {chains} x {draws:,} draws": time_peer(
                "numpyro_delay.py", options.device, *flags, "--chains", chains, "--draws", draws
            )
            for chains, draws in [(8 if is_gpu else 1, 10 if IS_TRIAL else 1000)]
        }
        fit = ["cells", counts, "--death-rate", death, "--until", "40"]
        variants = [["--likelihood", "discretized"], ["--likelihood", "discretized", "--ess", "4000"], []]
        print(HEADER)
        show(peers, {" ".join(["lagwalk", *flags]): time_lagwalk(fit + flags, options) for flags in variants})


if __name__ == "__main__":
    main()
