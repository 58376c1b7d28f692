"""Time and memory of lagwalk cells with default flags as the population grows, and how near the truth it comes."""

import tempfile

import numpy as np
from simulate_cells import LAWS, write
from timed import IS_TRIAL, arguments, run_lagwalk, timing_of


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--cells", type=int, nargs="+", help="[default: 1000 to 100000, and a million on a GPU]")
    options = parser.parse_args()

    print("| Cells | Seconds | ESS | Peak RAM in GB | Sweeps | Largest error in sds |" + "\n|" + " --- |" * 6)
    powers = [1] if IS_TRIAL else range(3, 7 if options.device == "gpu" else 6)
    for cells in options.cells or [10**power for power in powers]:
        with tempfile.TemporaryDirectory() as folder:
            counts, death = write(cells, 41, 1, f"{folder}/")
            each = np.genfromtxt(f"{folder}/truth.csv", delimiter=",", names=True)
            record = run_lagwalk(["cells", counts, "--death-rate", death, "--device", options.device])
        truth = {f"cells_{name}_average": each[name].mean() for name in ["birth", "delay"]}
        for name, (mean, cv) in LAWS.items():
            truth |= {f"{name}_mean": mean, f"{name}_cv": cv}
        convergence, timing = record["convergence"], timing_of(record)
        error = max(abs(found["mean"] - truth[name]) / found["sd"] for name, found in convergence["quantities"].items())
        print(
            f"| {cells:,} | {timing.seconds:.1f} | {timing.ess:,.0f} | {record['peak_bytes'] / 1e9:.2f}"
            f" | {convergence['warm_up_steps'] + convergence['steps']} | {error:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
