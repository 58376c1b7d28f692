"""lagwalk cells beside NumPyro NUTS, in effective samples per second of the slowest population quantity."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from timed import HEADER, Timing, time_lagwalk


def time_numpyro(counts: str, death: str, until: int, draws: int) -> Timing:
    script = Path(__file__).with_name("numpyro_delay.py")
    flags = ["--tuned", "--f32", "--rows", str(until + 1), "--draws", str(draws)]
    result = json.loads(subprocess.check_output([sys.executable, str(script), counts, death, *flags]))
    return Timing(result["seconds"], result["slowest_ess"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", help="a header, then a column per cell and a row per unit of time")
    parser.add_argument("death", help="a header, then a rate per cell")
    parser.add_argument("--until", type=int, default=40)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()

    peer = time_numpyro(options.counts, options.death, options.until, 1000)
    longer = time_numpyro(options.counts, options.death, options.until, 10_000)
    print(HEADER, peer.row("NumPyro NUTS, 1,000 draws", peer), longer.row("NumPyro NUTS, 10,000 draws", peer), sep="\n")
    fit = ["cells", options.counts, "--death-rate", options.death, "--until", str(options.until)]
    fit += ["--device", options.device]
    for flags in [[], ["--ess", "4000"], ["--likelihood", "discretized"], ["--method", "gibbs"]]:
        print(time_lagwalk(fit + flags).row(" ".join(["lagwalk", *flags]), peer))


if __name__ == "__main__":
    main()
