"""emcee, vectorized, on one posteriordb case, until an ESS of 4,000 and the 50 autocorrelation times that it asks for.

usage: emcee_sample.py DATA.csv MOVE WALKERS SECONDS     Prints the ESS and the seconds spent stepping, as JSON.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import emcee
import numpy as np
from scipy.optimize import minimize

ESS = 4000
MOVES = {"stretch": emcee.moves.StretchMove, "de": emcee.moves.DEMove, "kde": emcee.moves.KDEMove}

# Takes unbounded coordinates, a row per walker.
LogDensity = Callable[[np.ndarray], np.ndarray]


def eight_schools(data: np.ndarray) -> tuple[LogDensity, list[float]]:
    y, sigma = data.T

    def log_density(u: np.ndarray) -> np.ndarray:
        mu, tau, z = u[:, 0], np.exp(u[:, 1]), u[:, 2:]
        squares = ((y - mu[:, None] - tau[:, None] * z) / sigma) ** 2 + z**2
        return -0.5 * (squares.sum(1) + (mu / 5) ** 2) - np.log1p((tau / 5) ** 2) + u[:, 1]

    return log_density, [0.0] * 10


def kidiq(data: np.ndarray) -> tuple[LogDensity, list[float]]:
    score, design = data[:, 0], np.stack([np.ones(len(data)), data[:, 1]])

    def log_density(u: np.ndarray) -> np.ndarray:
        residuals, variance = u[:, :2] @ design - score, np.exp(2 * u[:, 2])
        squares = np.einsum("ij,ij->i", residuals, residuals)
        return -0.5 * squares / variance - (len(score) - 1) * u[:, 2] - np.log1p(variance / 2.5**2)

    return log_density, [0.0, 0.0, 0.0]


def low_dim_gauss_mix(y: np.ndarray) -> tuple[LogDensity, list[float]]:
    def log_density(u: np.ndarray) -> np.ndarray:
        mu, sigma, theta = u[:, :2], np.exp(u[:, 2:4]), 1 / (1 + np.exp(-u[:, 4:]))
        first = theta / sigma[:, :1] * np.exp(-0.5 * ((y - mu[:, :1]) / sigma[:, :1]) ** 2)
        second = (1 - theta) / sigma[:, 1:] * np.exp(-0.5 * ((y - mu[:, 1:]) / sigma[:, 1:]) ** 2)
        prior = (u[:, 2:4] - (mu**2 + sigma**2) / 8).sum(1) + 5 * np.log(theta * (1 - theta))[:, 0]
        return np.where(mu[:, 0] < mu[:, 1], np.log(first + second + 1e-300).sum(1) + prior, -np.inf)

    return log_density, [-1.0, 1.0, 0.0, 0.0, 0.0]


def main() -> None:
    path, move, walkers, limit = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), float(sys.argv[4])
    case = {case.__name__: case for case in [eight_schools, kidiq, low_dim_gauss_mix]}[path.stem]
    log_density, guess = case(np.loadtxt(path, delimiter=",", skiprows=1))
    # The optimizer's curvature gives walkers a start that needs almost no burn-in.
    best = minimize(lambda point: -log_density(point[None])[0], guess)
    state = np.random.default_rng(1).multivariate_normal(best.x, best.hess_inv, walkers)

    np.random.seed(1)
    sampler = emcee.EnsembleSampler(walkers, len(guess), log_density, moves=MOVES[move](), vectorize=True)
    steps, seconds = 100, 0.0
    while True:
        began = time.perf_counter()
        state = sampler.run_mcmc(state, steps)
        seconds += time.perf_counter() - began
        tau = sampler.get_autocorr_time(discard=sampler.iteration // 4, tol=0).max()
        # A walker that has yet to move makes the estimate NaN.
        tau = np.nan_to_num(tau, nan=sampler.iteration)
        kept = max(sampler.iteration - 3 * tau, 1)
        missing = max(50, ESS / walkers) * tau - kept
        if missing <= 0 or seconds > limit:
            print(json.dumps({"ess": walkers * kept / tau, "seconds": seconds}))
            return
        steps = int(min(missing + 5 * tau, 2 * sampler.iteration))


if __name__ == "__main__":
    main()
