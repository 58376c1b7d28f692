"""lagwalk sample beside emcee at its best, on three posteriordb cases, each run to an ESS of 4,000."""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import emcee
import numpy as np
from timed import HEADER, Timing, time_lagwalk

ESS = 4000
MODELS = Path(__file__).parents[2] / "tests/data/models"
MOVES = {"stretch": emcee.moves.StretchMove, "de": emcee.moves.DEMove, "kde": emcee.moves.KDEMove}
WALKERS = [64, 256, 1024]
PILOT_SECONDS = 2.0

# Takes unbounded coordinates, a row per walker.
LogDensity = Callable[[np.ndarray], np.ndarray]


def eight_schools(data: np.ndarray) -> tuple[LogDensity, list[float]]:
    y, sigma = data.T

    def log_density(u: np.ndarray) -> np.ndarray:
        mu, tau, z = u[:, 0], np.exp(u[:, 1]), u[:, 2:]
        squares = ((y - mu[:, None] - tau[:, None] * z) / sigma) ** 2 + z**2
        return -0.5 * (squares.sum(1) + (mu / 5) ** 2) - np.log1p((tau / 5) ** 2) + u[:, 1]

    return log_density, [4.0, 1.0] + [0.0] * 8


def kidiq(data: np.ndarray) -> tuple[LogDensity, list[float]]:
    score, design = data[:, 0], np.stack([np.ones(len(data)), data[:, 1]])

    def log_density(u: np.ndarray) -> np.ndarray:
        residuals, variance = u[:, :2] @ design - score, np.exp(2 * u[:, 2])
        squares = np.einsum("ij,ij->i", residuals, residuals)
        return -0.5 * squares / variance - (len(score) - 1) * u[:, 2] - np.log1p(variance / 2.5**2)

    return log_density, [26, 0.6, 2.9]


def low_dim_gauss_mix(y: np.ndarray) -> tuple[LogDensity, list[float]]:
    def log_density(u: np.ndarray) -> np.ndarray:
        mu, sigma, theta = u[:, :2], np.exp(u[:, 2:4]), 1 / (1 + np.exp(-u[:, 4:]))
        first = theta / sigma[:, :1] * np.exp(-0.5 * ((y - mu[:, :1]) / sigma[:, :1]) ** 2)
        second = (1 - theta) / sigma[:, 1:] * np.exp(-0.5 * ((y - mu[:, 1:]) / sigma[:, 1:]) ** 2)
        prior = (u[:, 2:4] - (mu**2 + sigma**2) / 8).sum(1) + 5 * np.log(theta * (1 - theta))[:, 0]
        return np.where(mu[:, 0] < mu[:, 1], np.log(first + second + 1e-300).sum(1) + prior, -np.inf)

    return log_density, [-2.7, 2.9, 0, 0, 0.5]


def run_emcee(
    log_density: LogDensity, centre: list[float], move: str, walkers: int, limit: float
) -> tuple[Timing, Timing]:
    """Runs until the ESS and 50 autocorrelation times are reached, or for `limit` seconds.

    Returns the whole run, and the same without its burn-in. The start is a small ball at the answer.
    """
    sampler = emcee.EnsembleSampler(walkers, len(centre), log_density, moves=MOVES[move](), vectorize=True)
    state = centre + 0.01 * np.random.default_rng(1).normal(size=(walkers, len(centre)))
    seconds = 0.0
    while True:
        began = time.perf_counter()
        state = sampler.run_mcmc(state, max(40, sampler.iteration // 5))
        seconds += time.perf_counter() - began
        tau = sampler.get_autocorr_time(discard=sampler.iteration // 4, tol=0).max()
        kept = max(sampler.iteration - 5 * tau, 1)
        ess = walkers * kept / tau
        if (ess >= ESS and kept >= 50 * tau) or seconds > limit:
            return Timing(seconds, ess), Timing(seconds * kept / sampler.iteration, ess)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the cases' CSV files")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()

    print(HEADER)
    for case in [eight_schools, kidiq, low_dim_gauss_mix]:
        name = case.__name__
        log_density, centre = case(np.loadtxt(options.data / f"{name}.csv", delimiter=",", skiprows=1))
        settings = [(move, walkers) for move in MOVES for walkers in WALKERS]
        pilots = {setting: run_emcee(log_density, centre, *setting, PILOT_SECONDS)[1] for setting in settings}
        # A short pilot underestimates a long autocorrelation time, so the best few are run in full.
        finalists = sorted(settings, key=lambda setting: -pilots[setting].ess_per_second)[:3]
        runs = {setting: run_emcee(log_density, centre, *setting, 60)[0] for setting in finalists}
        (move, walkers), peer = max(runs.items(), key=lambda run: run[1].ess_per_second)
        print(peer.row(f"`{name}`, emcee, {move}, {walkers} walkers", peer))
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(options.data / f"{name}.csv", folder)
            model = shutil.copy(MODELS / f"{name}.toml", folder)
            fit = ["sample", str(model), "--ess", str(ESS), "--device", options.device]
            print(time_lagwalk(fit).row(f"`{name}`, lagwalk", peer), flush=True)


if __name__ == "__main__":
    main()
