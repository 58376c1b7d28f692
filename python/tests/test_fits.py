"""The commands as functions: they must give exactly what the command line gives."""

import importlib
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import zipfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import lagwalk

LINE = "[parameters]\nslope = 'flat()'\n[observe]\ny = 'normal(slope * x, 1)'"
POINTS = pd.DataFrame({"x": [1.0, 2.0, 2.0], "y": [2.0, 5.0, 3.0]})


def command_line(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run([sys.executable, "-m", "lagwalk", *arguments], capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def cells() -> lagwalk.Simulated:
    return lagwalk.simulate_cells(cells=12, seed=1)


@pytest.fixture(scope="module")
def fit(cells: lagwalk.Simulated) -> lagwalk.Fit:
    return lagwalk.fit_cells(cells.folder / "traces.csv", cells.folder / "death_rates.csv", seed=1)


def test_a_fit_is_the_command_lines(cells: lagwalk.Simulated, fit: lagwalk.Fit, tmp_path: Path) -> None:
    traces, rates = cells.folder / "traces.csv", cells.folder / "death_rates.csv"
    assert command_line("cells", traces, "--death-rate", rates, "--seed", "1", "--out", tmp_path).returncode == 0
    pd.testing.assert_frame_equal(lagwalk.Fit(tmp_path).summary, fit.summary, check_exact=True)
    assert fit.converged and fit.fit_check_passed and "delay_mean" in repr(fit)
    assert list(fit.cells.index) == list(cells.truth["cell"])


def test_tables_in_memory_give_what_files_give(cells: lagwalk.Simulated, fit: lagwalk.Fit) -> None:
    wide, by_name = cells.traces, cells.death_rates.set_index("cell")["death"]
    in_order, values = by_name.to_numpy(), wide.drop(columns="time")
    long = wide.melt("time", var_name="cell")
    forms: dict[str, tuple[Any, Any]] = {
        "wide": (wide, by_name[::-1]),
        "time as the index": (wide.set_index("time"), cells.death_rates),
        "rows picked from a longer frame": (wide.set_axis(np.arange(len(wide)) * 2 + 5), list(in_order)),
        "long": (long.set_axis(np.arange(len(long)) * 3), by_name),
        "long, indexed": (long.set_index(["cell", "time"]), by_name),
        "cells named like numbers": (values.set_axis([f"{cell}.0" for cell in range(12)], axis=1), in_order),
        "rates in a dict": (wide, by_name.to_dict()),
        "array": (values.to_numpy(), in_order),
        "numbered cells": (values.set_axis(range(101, 113), axis=1), pd.Series(in_order)),
    }
    for form, (traces, rates) in forms.items():
        assert lagwalk.fit_cells(traces, rates, seed=1, quiet=True).summary.equals(fit.summary), form


def test_arviz_reads_the_draws(fit: lagwalk.Fit) -> None:
    arviz_stats: Any = importlib.import_module("arviz_stats")

    draws = fit.to_arviz()
    table = arviz_stats.summary(draws, kind="stats", round_to="none")
    assert table.loc["delay_mean", "mean"] == pytest.approx(fit.summary.loc["delay_mean", "mean"])
    assert draws["posterior_cells"].sizes["cell"] == 12


def test_a_plate_recovers_its_half_dose() -> None:
    plate = lagwalk.simulate_plate(seed=1, half_dose=25, doses=[0, 2, 5, 10, 20, 40, 80, 400])
    names = {"density": "OD600", "channel": "reporter", "inducer": "dose", "blank": {"sample": "blank"}}
    fit = lagwalk.fit_plate(plate.readings, plate.layout, out=None, quiet=True, seed=1, exclude=["A1", "B2"], **names)
    assert abs(fit.summary["mean"]["half_dose"] - 25) < 4.5 * fit.summary["sd"]["half_dose"]
    assert {"A1", "B2"} <= set(fit.table("exclusions")["well"])


def test_a_network_recovers_its_rate() -> None:
    model = "species = ['Y']\n[parameters]\nbirth = 'lognormal(2, 1)'\n[[reaction]]\nchange = '-> Y'\nrate = 'birth'"
    cells = lagwalk.simulate_network(model, cells=5, frames=11, set={"birth": 12}, seed=1)
    birth = lagwalk.fit_network(model, cells.traces, seed=1).summary.loc["birth"].to_dict()
    # The births are counted exactly, over 5 cells and 10 units of time.
    births = cells.traces.groupby("cell")["Y"].max().sum()
    assert birth["mean"] == pytest.approx(births / 50, abs=0.25 * birth["sd"]) and abs(births - 600) < 110


def test_models_are_sampled_merged_and_extended(tmp_path: Path) -> None:
    (tmp_path / "line.toml").write_text(f"data = 'absent.csv'\n{LINE}")
    runs = [lagwalk.sample(LINE, POINTS, seed=1), lagwalk.sample(LINE, POINTS, seed=2)]
    from_file = lagwalk.sample(tmp_path / "line.toml", {"x": POINTS["x"], "y": POINTS["y"]}, seed=1)
    assert from_file.summary.equals(runs[0].summary)
    for fit in (lagwalk.merge(*runs), lagwalk.resume(runs[0], ess=100_000)):
        mean, sd, ess = (fit.summary[column]["slope"] for column in ("mean", "sd", "ess"))
        assert ess > 1.2 * from_file.summary["ess"]["slope"]
        assert abs(mean - 2) < 4.5 / 3 / ess**0.5 and sd == pytest.approx(1 / 3, rel=0.03)


def test_errors_have_the_command_lines_words(tmp_path: Path) -> None:
    (tmp_path / "bad.csv").write_text("time,a\n0,0\n1,many\n")
    with pytest.raises(lagwalk.InputError) as raised:
        lagwalk.fit_cells(tmp_path / "bad.csv", 0.01)
    assert command_line("cells", tmp_path / "bad.csv", "--death-rate", "0.01").stderr == f"error: {raised.value}\n"
    with pytest.raises(ValueError, match=r"(?s)'--walker'.*'--walkers'"):
        lagwalk.sample(LINE, POINTS, walker=64)
    with pytest.warns(lagwalk.FitWarning, match="NOT CONVERGED"):
        assert not lagwalk.sample(LINE, POINTS, steps=4).converged


def test_ctrl_c_leaves_a_checkpoint_and_other_threads_run(
    cells: lagwalk.Simulated, tmp_path: Path, capsys: pytest.CaptureFixture[str]
) -> None:
    def interrupt() -> None:
        # Only a fit that has let go of the GIL lets this thread get so far.
        while not (tmp_path / "checkpoint").exists():
            time.sleep(0.01)
        time.sleep(0.3)
        os.kill(os.getpid(), signal.SIGINT)

    # A job in the background inherits SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        lagwalk.fit_cells(cells.traces, 0.015, out=tmp_path, steps=10**6, max_time="60s")
    shown = capsys.readouterr().err
    assert " steps" in shown and "Interrupted and saved" in shown
    with pytest.warns(lagwalk.FitWarning, match="time limit"):
        assert lagwalk.resume(tmp_path, max_time="1ms").run["data"]["cells"] == 12


def line(seed: int) -> lagwalk.Fit:
    return lagwalk.sample(LINE, POINTS, seed=seed)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_can_fit_and_return_its_results() -> None:
    expected = line(1)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        returned = pool.apply_async(line, (1,)).get(timeout=60)
    assert returned.table("summary").equals(expected.table("summary"))


def test_the_report_shows_in_a_notebook(fit: lagwalk.Fit) -> None:
    frame = ElementTree.fromstring(fit._repr_html_())
    assert frame.tag == "iframe" and frame.attrib["srcdoc"].split() == fit.report.split()
    assert "<svg" in fit.report and "delay" in fit.report


def test_a_failed_check_warns_and_raises_only_if_strict() -> None:
    noisy = lagwalk.simulate_cells(cells=12, frames=25, frame_noise=0.05, seed=1)
    flags: dict[str, Any] = {"observation": "counts", "scale": 1, "no_refit": True, "seed": 1}
    with pytest.warns(lagwalk.FitWarning, match="fails its fit check"):
        assert lagwalk.fit_cells(noisy.traces, 0.015, **flags).fit_check_passed is False
    with pytest.raises(RuntimeError, match="fails its fit check"):
        lagwalk.fit_cells(noisy.traces, 0.015, strict=True, **flags)


@pytest.mark.parametrize("kind", ["cells", "network", "plate", "sample"])
def test_the_first_releases_folders_open_and_resume(kind: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    with zipfile.ZipFile(Path(__file__).parents[2] / "tests/data/released/0.1.0.zip") as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    fit = lagwalk.Fit(f"{kind}-finished")
    name = fit.summary.index[0]
    assert float(fit.to_arviz()["posterior"][name].mean()) == pytest.approx(fit.summary["mean"].iloc[0])
    assert lagwalk.resume(f"{kind}-sampling").converged


@pytest.mark.parametrize("array", ["posterior/delay_mean/c/0/0", "posterior_cells/delay/c/0/0/0"])
def test_damaged_draws_are_refused(fit: lagwalk.Fit, array: str, tmp_path: Path) -> None:
    fit.save(tmp_path / "copy")
    chunk = tmp_path / "copy/posterior.zarr" / array
    for damage in [lambda: chunk.write_bytes(bytes(8) + chunk.read_bytes()[8:]), chunk.unlink]:
        damage()
        with pytest.raises(lagwalk.InputError, match=r"posterior\.zarr"):
            lagwalk.Fit(tmp_path / "copy").to_arviz()
