"""The commands as functions.

Each takes its command's flags as keywords, with `_` for `-`: `--max-time 2h` is `max_time="2h"`, and `--from` is
`from_`. Results go to the folder `out`, or else to a temporary one that lasts as long as the object returned.
"""

from __future__ import annotations

import json
import os
import tomllib
import warnings
from pathlib import Path

import numpy as np

from ._command import Command, PathLike, Table, as_csv, by_cell
from ._native import InputError
from ._results import Fit, Scratch, Simulated, new_scratch

_POOR_FIT = 5


class FitWarning(UserWarning):
    """A fit that didn't converge, or whose model failed its fit check."""


def fit_cells(
    traces: Table, death_rate: float | Table, *, out: PathLike | None = None, quiet: bool = False, **flags: object
) -> Fit:
    """Fits the delayed birth-death model to `traces`, with a column per cell or a row per reading.

    `death_rate` is one number, "fit", or one for each cell: in column order, or by name in a dict, Series, frame or file.
    """
    command = Command("cells", quiet=quiet)
    command.operand(command.table("<traces>", traces, rows_are_frames=True))
    is_number = isinstance(death_rate, int | float | np.number)
    command.flags(death_rate=death_rate if is_number else command.table("<death_rate>", by_cell(death_rate)))
    return _fit(command, out, flags)


def fit_plate(
    readings: Table, layout: Table, *, out: PathLike | None = None, quiet: bool = False, **flags: object
) -> Fit:
    """Fits Hill curves to a plate reader's `readings`, given the plate map `layout`."""
    command = Command("plate", quiet=quiet)
    command.operand(command.table("<readings>", readings))
    command.flags(layout=command.table("<layout>", layout))
    return _fit(command, out, flags)


def fit_network(
    model: PathLike, traces: Table, *, out: PathLike | None = None, quiet: bool = False, **flags: object
) -> Fit:
    """Fits the reaction network in `model`, a file or its text, to `traces`."""
    command = Command("network", quiet=quiet)
    command.operand(_model(command, model))
    command.operand(command.table("<traces>", traces, rows_are_frames=True))
    return _fit(command, out, flags)


def sample(
    model: PathLike, data: Table | None = None, *, out: PathLike | None = None, quiet: bool = False, **flags: object
) -> Fit:
    """Samples `model`, a model file or its text. `data` takes the place of any table that the model names."""
    command = Command("sample", quiet=quiet)
    command.operand(_model(command, model, data))
    return _fit(command, out, flags)


def resume(folder: PathLike, *, quiet: bool = False, **flags: object) -> Fit:
    """Continues the fit in `folder`, which may be a `Fit`, or extends it to a higher `ess`."""
    command = Command("resume", quiet=quiet)
    command.operand(folder)
    command.flags(**flags)
    return _judged(command.run(), Fit(folder, getattr(folder, "_scratch", None), "\n".join(command.said)), stacklevel=3)


def merge(*runs: PathLike, out: PathLike | None = None, quiet: bool = False, **flags: object) -> Fit:
    """Joins independent `runs` of one fit, each a folder or a `Fit`."""
    command = Command("merge", quiet=quiet)
    for run in runs:
        command.operand(run)
    return _fit(command, out, flags)


def simulate_cells(*, out: PathLike | None = None, **flags: object) -> Simulated:
    """Simulates cells, into the tables `traces`, `death_rates` and `truth`."""
    return _simulate(Command("simulate", "cells", quiet=True), out, flags)


def simulate_plate(*, out: PathLike | None = None, **flags: object) -> Simulated:
    """Simulates a plate, into the tables `readings`, `layout` and `truth`."""
    return _simulate(Command("simulate", "plate", quiet=True), out, flags)


def simulate_network(model: PathLike, *, out: PathLike | None = None, **flags: object) -> Simulated:
    """Simulates the network in `model`, a file or its text, into the tables `traces` and `truth`."""
    command = Command("simulate", "network", quiet=True)
    command.operand(_model(command, model))
    return _simulate(command, out, flags)


def _model(command: Command, model: PathLike, data: Table | None = None) -> str:
    """The path by which the command finds a model, and through it any `data`."""
    is_text = isinstance(model, str) and "\n" in model
    path = "<model>" if is_text else os.fspath(model)
    if not is_text and data is None:
        return path
    text = str(model) if is_text else Path(model).read_text(encoding="utf-8-sig")
    if data is not None:
        try:
            name = tomllib.loads(text).get("data")
        except tomllib.TOMLDecodeError:
            # The library will say where.
            return command.file(path, text.encode())
        if name is None:
            name, text = "<data>", f"data = {json.dumps('<data>')}\n{text}"
        contents = Path(data).read_bytes() if isinstance(data, str | os.PathLike) else as_csv(data)
        command.file(os.path.join(os.path.dirname(path), str(name)), contents)
    return command.file(path, text.encode())


def _run_into(command: Command, out: PathLike | None, flags: dict[str, object]) -> tuple[int, PathLike, Scratch]:
    """The exit status, the folder written, and what keeps that folder alive."""
    if flags.get("dry_run") or flags.get("print_shaders"):
        raise InputError("dry_run and print_shaders make no results; use them on the command line")
    scratch = new_scratch() if out is None else None
    folder = scratch.name if scratch else os.fspath(out or "")
    command.flags(out=folder, **flags)
    return command.run(folder if scratch else None), folder, scratch


def _fit(command: Command, out: PathLike | None, flags: dict[str, object]) -> Fit:
    status, folder, scratch = _run_into(command, out, flags)
    return _judged(status, Fit(folder, scratch, "\n".join(command.said)), stacklevel=4)


def _judged(status: int, fit: Fit, stacklevel: int) -> Fit:
    """Says aloud what the command line says by its exit status."""
    if status == _POOR_FIT and "--strict" in fit.run.get("merged", fit.run)["arguments"]:
        raise RuntimeError(f"the model fails its fit check, or a main quantity is not determined\n{fit}")
    if not fit.converged:
        warnings.warn("NOT CONVERGED: " + "; ".join(fit.run["convergence"]["problems"]), FitWarning, stacklevel)
    elif fit.fit_check_passed is False:
        warnings.warn("the model fails its fit check; print the result to see how", FitWarning, stacklevel)
    elif fit.run["findings"].get("frames", {}).get("too_coarse"):
        warnings.warn("the frames are too coarse, so the estimates are biased", FitWarning, stacklevel)
    return fit


def _simulate(command: Command, out: PathLike | None, flags: dict[str, object]) -> Simulated:
    return Simulated(*_run_into(command, out, flags)[1:])
