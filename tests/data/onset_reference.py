"""Prints onset_posterior.json: NumPyro's NUTS on cells that have an onset. Run it with benches/peers on the path."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.diagnostics import effective_sample_size
from numpyro_delay import exposure_quadrature, log_skellam_debye, read

MEDIANS = {"birth": 35.0, "delay": 5.0, "shape": 7.0, "onset": 3.0}
MEAN_LOG_SD, CV_MEDIAN, CV_LOG_SD = 0.4, 0.25, 0.4


def population(name: str, cells: int) -> jax.Array:
    mean = numpyro.sample(f"{name}_mean", dist.LogNormal(np.log(MEDIANS[name]), MEAN_LOG_SD))
    cv = numpyro.sample(f"{name}_cv", dist.LogNormal(np.log(CV_MEDIAN), CV_LOG_SD))
    law = dist.Gamma(cv**-2, cv**-2 / mean)
    if name != "shape":
        return numpyro.sample(name, law.expand([cells]))
    # Single cells say too little of the shape for it to be sampled centred.
    values = mean * jnp.exp(cv * numpyro.sample(name, dist.Normal().expand([cells]).mask(False)))
    numpyro.factor("shapes", (law.log_prob(values) + jnp.log(values * cv)).sum())
    return values


def model(counts: np.ndarray, death: np.ndarray) -> None:
    birth, delay, shape, onset = (population(name, len(counts)) for name in MEDIANS)
    ages = jnp.maximum(jnp.arange(counts.shape[1]) - onset[:, None], 1e-9)
    exposure = jax.vmap(exposure_quadrature)(shape[:, None], (shape / delay)[:, None], ages)[:, 0]
    deaths = jnp.maximum(death[:, None] * (counts[:, 1:] + counts[:, :-1]) / 2, 1e-12)
    numpyro.factor("counts", log_skellam_debye(jnp.diff(counts), birth[:, None] * exposure, deaths).sum())
    numpyro.deterministic("cells_birth_average", birth.mean())
    numpyro.deterministic("cells_delay_average", delay.mean())


jax.config.update("jax_enable_x64", True)
files = {"traces": "onset_counts.csv", "death_rate": "onset_death_rates.csv"}
counts, death = (read(Path(__file__).with_name(name)).T for name in files.values())
start = {"birth": 35.0, "delay": 7.0, "shape": 0.0, "onset": 1.0}
start = numpyro.infer.init_to_value(values={name: np.full(len(counts), value) for name, value in start.items()})
sampler = numpyro.infer.NUTS(model, init_strategy=start, target_accept_prob=0.9, dense_mass=True)
mcmc = numpyro.infer.MCMC(sampler, num_warmup=2000, num_samples=40_000, progress_bar=False)
mcmc.run(jax.random.key(1), counts, death)
# A few trajectories hit the wall at a cell's first rise.
assert mcmc.get_extra_fields()["diverging"].mean() < 1e-3
posterior = {
    name: {
        "mean": round(float(draws.mean()), 4),
        "sd": round(float(draws.std()), 4),
        "ess": round(float(effective_sample_size(np.asarray(draws)[None]))),
    }
    for name, draws in mcmc.get_samples().items()
    if draws.ndim == 1
}
priors = [f"{name}_mean=lognormal({np.log(median):.6f}, {MEAN_LOG_SD})" for name, median in MEDIANS.items()]
priors += [f"{name}_cv=lognormal({np.log(CV_MEDIAN):.6f}, {CV_LOG_SD})" for name in MEDIANS]
reference = {**files, "until": counts.shape[1] - 1, "prior": "weak", "hyperprior": priors, "posterior": posterior}
print(json.dumps([reference], indent=1))
