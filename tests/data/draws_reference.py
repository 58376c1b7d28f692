"""Prints what ArviZ and emcee make of draws.csv, as draws_reference.json holds it."""

import json
from pathlib import Path

import arviz
import emcee
import numpy as np
from arviz_stats.base import array_stats

draws = np.loadtxt(Path(__file__).with_name("draws.csv"), delimiter=",", skiprows=1).T
reference = {
    "ess_bulk": arviz.ess(draws, method="bulk"),
    "ess_tail": arviz.ess(draws, method="tail"),
    "ess_mean": arviz.ess(draws, method="mean"),
    "nested_rhat": array_stats.rhat_nested(draws, superchain_ids=np.repeat(range(4), 2), method="rank"),
    "q05": np.quantile(draws, 0.05),
    "sd": draws.std(ddof=1),
    "emcee_time": emcee.autocorr.integrated_time(draws.T[:, :, None], tol=0)[0],
}
print(json.dumps({name: float(value) for name, value in reference.items()}, indent=1))
