"""emcee's interface, against posteriors that are known exactly.

Means and variances are held to five standard errors, which come from the spread between long batches of the chain.
"""

import multiprocessing
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray

import lagwalk as emcee

Floats = NDArray[np.float64]

RANDOM = np.random.default_rng(1)
X = np.sort(10 * RANDOM.random(50))
YERR = 0.1 + 0.5 * RANDOM.random(50)
Y = 4.3 - 0.96 * X + YERR * RANDOM.normal(size=50)
LINE = "-0.5 * ((y - m * x - b) / yerr)^2"


def log_prob(theta: Floats, x: Floats, y: Floats, yerr: Floats) -> float:
    m, b = theta
    if not -5 < m < 0.5:
        return -np.inf
    return float(-0.5 * np.sum(((y - m * x - b) / yerr) ** 2))


def standard_normal(points: Floats) -> Floats:
    return np.asarray(-0.5 * np.sum(points**2, axis=-1))


def least_squares(x: Floats) -> tuple[Floats, Floats]:
    """The mean of the line's posterior, and a matrix that makes it standard normal."""
    orthogonal, whitening = np.linalg.qr(np.column_stack([x, np.ones_like(x)]) / YERR[:, None])
    return np.linalg.solve(whitening, orthogonal.T @ (Y / YERR)), whitening


def assert_standard_normal(chain: Floats) -> None:
    for moment in (chain, chain**2 - 1):
        batches = moment.reshape(40, -1, chain.shape[-1]).mean(axis=1)
        error = batches.std(axis=0, ddof=1) / np.sqrt(40)
        assert np.all(error < 0.04), error
        assert np.all(np.abs(batches.mean(axis=0)) < 5 * error), (batches.mean(axis=0), error)


def ball(walkers: int, dimensions: int) -> Floats:
    return np.random.default_rng(2).normal(size=(walkers, dimensions))


def test_a_straight_line_fit_written_for_emcee() -> None:
    np.random.seed(42)
    position = np.array([-1.0, 4.0]) + 1e-4 * np.random.randn(32, 2)
    sampler = emcee.EnsembleSampler(32, 2, log_prob, args=(X, Y, YERR))
    coords, last_log_prob, _ = sampler.run_mcmc(position, 4200, progress=True)

    chain, (mean, whitening) = sampler.get_chain(), least_squares(X)
    assert chain.shape == (4200, 32, 2) and np.array_equal(chain[-1], np.array(coords))
    assert_standard_normal((chain[200:] - mean) @ whitening.T)
    flat = sampler.get_chain(discard=100, thin=15, flat=True)
    assert flat.shape == (273 * 32, 2) and np.array_equal(flat[:32], chain[114])
    assert sampler.get_log_prob(discard=100, thin=15, flat=True)[77] == log_prob(flat[77], X, Y, YERR)
    assert np.array_equal(sampler.get_log_prob()[-1], np.array(last_log_prob))
    # emcee 3.1.6 accepts 71% of stretches on a normal law in two dimensions, and takes about 32 steps to forget.
    assert abs(sampler.acceptance_fraction.mean() - 0.715) < 0.015
    assert np.all(np.abs(sampler.get_autocorr_time(discard=200) - 32) < 10)


@pytest.mark.parametrize("name", ["StretchMove", "WalkMove", "DEMove", "DESnookerMove", "SideMove"])
def test_each_move_keeps_a_normal_law_in_five_dimensions(name: str) -> None:
    sampler = emcee.EnsembleSampler(64, 5, standard_normal, moves=getattr(emcee.moves, name)(), vectorize=True, seed=1)
    sampler.run_mcmc(ball(64, 5), 8000)
    assert_standard_normal(sampler.get_chain())


def test_walkers_find_a_narrow_far_posterior_whose_density_is_huge() -> None:
    def far(points: Floats) -> Floats:
        return standard_normal((points - 1e6) / 1e-4) - 1e9

    sampler = emcee.EnsembleSampler(32, 2, far, vectorize=True, seed=1)
    sampler.run_mcmc(1e6 * ball(32, 2), 6000)
    assert_standard_normal((sampler.get_chain(discard=2000) - 1e6) / 1e-4)


@pytest.mark.parametrize(("device", "shift"), [("cpu", 0), ("gpu", 0), ("cpu", 1e8)])
def test_a_formula_gives_the_same_line_even_where_f32_is_too_coarse(device: str, shift: float) -> None:
    data = {"x": X + shift, "y": Y, "yerr": YERR}
    mean, whitening = least_squares(X + shift)
    sampler = emcee.EnsembleSampler(32, 2, LINE, kwargs=data, parameter_names=["m", "b"], device=device, seed=1)
    start = mean + ball(32, 2) @ np.linalg.inv(whitening).T
    sampler.run_mcmc(start, 1000, thin_by=4, skip_initial_state_check=True)
    assert sampler.device.startswith(device)
    assert_standard_normal((sampler.get_chain() - mean) @ whitening.T)
    assert sampler.get_log_prob()[-1, 3] == pytest.approx(
        log_prob(sampler.get_chain()[-1, 3], *data.values()), abs=0.01
    )
    assert abs(sampler.acceptance_fraction.mean() - 0.715) < 0.015


@pytest.mark.parametrize("density", [standard_normal, "-0.5 * (a^2 + b^2)"])
def test_a_seed_fixes_the_chain_however_the_run_is_cut(density: Callable[[Floats], Floats] | str) -> None:
    def sampler() -> emcee.EnsembleSampler:
        np.random.seed(3)
        return emcee.EnsembleSampler(8, 2, density, parameter_names=["a", "b"] if isinstance(density, str) else None)

    whole, cut = sampler(), sampler()
    whole.run_mcmc(ball(8, 2), 150)
    cut.run_mcmc(ball(8, 2), 50)
    cut.reset()
    assert len(list(cut.sample(None, iterations=100))) == cut.iteration == 100
    assert np.array_equal(cut.get_chain(), whole.get_chain(discard=50))


def test_a_pool_gives_the_same_chain() -> None:
    with multiprocessing.get_context("fork").Pool(2) as pool:
        samplers = [emcee.EnsembleSampler(8, 2, standard_normal, pool=used, seed=1) for used in (pool, None)]
        pooled, alone = (sampler.run_mcmc(ball(8, 2), 10).coords for sampler in samplers)
    assert np.array_equal(pooled, alone)


def test_an_interrupt_keeps_the_draws_so_far() -> None:
    def impatient(points: Floats) -> Floats:
        if sampler.iteration == 7:
            raise KeyboardInterrupt
        return standard_normal(points)

    sampler = emcee.EnsembleSampler(8, 2, impatient, vectorize=True)
    with pytest.raises(KeyboardInterrupt):
        sampler.run_mcmc(ball(8, 2), 100)
    assert sampler.get_chain().shape == (7, 8, 2)
    with pytest.raises(emcee.autocorr.AutocorrError):
        sampler.get_autocorr_time()


@pytest.mark.parametrize(
    ("arguments", "run", "message"),
    [
        ({"backend": object()}, {}, "backend"),
        ({"blobs_dtype": float}, {}, "blobs_dtype"),
        ({}, {"tune": True}, "tune"),
        ({"moves": [object()]}, {}, "lagwalk.moves"),
        ({"moves": emcee.moves.StretchMove(a=1)}, {}, "above zero"),
        ({"nwalkers": 7}, {}, "even number"),
        ({"device": "gpu"}, {}, "needs a formula"),
        ({"log_prob_fn": lambda point: (0.0, 1.0)}, {}, "blobs"),
        ({"log_prob_fn": lambda point: np.nan}, {}, "NaN"),
        ({"log_prob_fn": "a + c", "parameter_names": ["a", "b"]}, {}, "`c`"),
        ({}, {"initial_state": np.ones((8, 2))}, "every direction"),
        ({}, {"initial_state": ball(8, 3)}, "8 by 2"),
    ],
)
def test_what_is_unsupported_raises(arguments: dict[str, Any], run: dict[str, Any], message: str) -> None:
    usual: dict[str, Any] = {"nwalkers": 8, "ndim": 2, "log_prob_fn": standard_normal}
    short: dict[str, Any] = {"initial_state": ball(8, 2), "nsteps": 1}
    with pytest.raises((TypeError, ValueError), match=message):
        emcee.EnsembleSampler(**usual | arguments).run_mcmc(**short | run)


def test_the_autocorrelation_time_of_a_known_series() -> None:
    series = np.random.default_rng(4).normal(size=(20_000, 16))
    for step in range(1, len(series)):
        series[step] += 0.9 * series[step - 1]
    # (1 + 0.9) / (1 - 0.9), with a standard error of 3.5%.
    assert emcee.autocorr.integrated_time(series)[0] == pytest.approx(19, rel=0.15)


@pytest.mark.parametrize("density", [lambda points: -0.5 * points[:, 0] ** 2, "-0.5 * x^2"])
@pytest.mark.parametrize("handed_on", [lambda state: state, lambda state: state.coords])
def test_a_sampler_that_takes_over_a_state_draws_new_numbers(
    density: str | Callable[..., Any], handed_on: Callable[[Any], Any]
) -> None:
    options: dict[str, Any] = {"parameter_names": ["x"]} if isinstance(density, str) else {"vectorize": True}
    state, squares = emcee.State(np.random.default_rng(1).normal(size=(64, 1))), []
    for _ in range(600):
        state = emcee.EnsembleSampler(64, 1, density, seed=1, **options).run_mcmc(handed_on(state), 2)
        squares.append(np.mean(state.coords**2))
    batches = np.reshape(squares, (20, -1)).mean(axis=1)
    assert state.random_state is not None and abs(batches.mean() - 1) < 5 * batches.std(ddof=1) / 20**0.5 < 0.3
