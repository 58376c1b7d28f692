"""emcee with 1,000 walkers on a 12-parameter Hill and Data term model of 96 wells x 100 times x 2 channels.

usage: ensemble_plate.py STEPS     Prints walker-steps per second.
"""

import sys
import time

import emcee
import numpy as np

WALKERS = 1000
TRUTH = np.log([13.0, 2.3, 40.0, 250.0, 2.5, 133.0, 1.5, 50.0, 0.01, 2.2, 900.0, 0.1])
rng = np.random.default_rng(0)
LOG_AHL = np.repeat(np.linspace(0, 8, 12), 8)[:, None].astype("f4")
LOG_IPTG = np.tile(np.linspace(1, 7, 8), 12)[:, None].astype("f4")


def hill(log_x: np.ndarray, n: float, log_k: float) -> np.ndarray:
    return 1 / (1 + np.exp(n * (log_k - log_x)))


def hill_terms(u: np.ndarray, log_red: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    p = np.exp(u)
    red = p[0] * hill(LOG_AHL, p[1], u[2])
    cyan = p[3] * hill(LOG_AHL, p[4], u[5]) * hill(LOG_IPTG, p[6], u[7]) * hill(-log_red, p[9], -u[10])
    return red, cyan


RED = (hill_terms(TRUTH, np.zeros(1))[0] * np.arange(1, 101) * 2).astype("f4")
CYAN = (rng.random((96, 100)) * 100).astype("f4")
LOG_RED = np.log(RED)
H_RED, H_CYAN = hill_terms(TRUTH, LOG_RED)
D_RED = (H_RED - 0.01 * RED + rng.normal(size=RED.shape) * np.sqrt(0.05 + 0.01 * H_RED**2)).astype("f4")
D_CYAN = (H_CYAN - 0.1 * CYAN + rng.normal(size=RED.shape) * np.sqrt(1 + 0.01 * H_CYAN**2)).astype("f4")


def log_density(u: np.ndarray) -> float:
    red, cyan = hill_terms(u, LOG_RED)
    v_red, v_cyan = 0.05 + 0.01 * red**2, 1 + 0.01 * cyan**2
    r, c = red - D_RED - np.exp(u[8]) * RED, cyan - D_CYAN - np.exp(u[11]) * CYAN
    return -0.5 * ((r * r / v_red + c * c / v_cyan + np.log(v_cyan)).sum() + 100 * np.log(v_red).sum())


def main() -> None:
    steps = int(sys.argv[1])
    start = TRUTH + 1e-3 * rng.normal(size=(WALKERS, len(TRUTH)))
    sampler = emcee.EnsembleSampler(WALKERS, len(TRUTH), lambda u: log_density(u.astype("f4")))
    began = time.perf_counter()
    sampler.run_mcmc(start, steps)
    print(WALKERS * steps / (time.perf_counter() - began))


if __name__ == "__main__":
    main()
