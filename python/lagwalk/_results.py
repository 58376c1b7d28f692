"""Result folders, as Python objects."""

from __future__ import annotations

import html
import json
import shutil
import tempfile
from functools import cached_property
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _native
from ._native import InputError

if TYPE_CHECKING:
    import pandas as pd
    import xarray

    from ._command import PathLike


Scratch: TypeAlias = "tempfile.TemporaryDirectory[str] | None"


def new_scratch() -> tempfile.TemporaryDirectory[str]:
    """A folder that lasts as long as the object returned."""
    return tempfile.TemporaryDirectory(prefix="lagwalk-")


class Folder:
    """Files that a command wrote, in a folder of the user's or in a `scratch` one."""

    def __init__(self, folder: PathLike, scratch: Scratch = None) -> None:
        self.folder = Path(folder).absolute()
        self._scratch = scratch

    def __getstate__(self) -> tuple[dict[str, Any], dict[Path, bytes]]:
        # A scratch folder ends with its process, so a result that a worker returns takes its files along.
        paths = [path for path in self.folder.rglob("*") if path.is_file()] if self._scratch else []
        return self.__dict__ | {"_scratch": None}, {path.relative_to(self.folder): path.read_bytes() for path in paths}

    def __setstate__(self, state: tuple[dict[str, Any], dict[Path, bytes]]) -> None:
        attributes, files = state
        self.__dict__.update(attributes)
        if files:
            self._scratch = new_scratch()
            self.folder = Path(self._scratch.name)
        for name, contents in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(contents)

    def __fspath__(self) -> str:
        return str(self.folder)

    def table(self, name: str) -> pd.DataFrame:
        """The file `name`.csv."""
        import pandas as pd

        # A cell called 007 or NA keeps its name.
        labels = dict.fromkeys(["cell", "name", "unit", "well"], str)
        return pd.read_csv(self.folder / f"{name}.csv", converters=labels)

    def save(self, folder: PathLike) -> None:
        """Copies the files to a new `folder`."""
        shutil.copytree(self.folder, folder)


class Fit(Folder):
    """The results of a fit. It prints as the command line's table, and shows as the report in a notebook."""

    def __init__(self, folder: PathLike, scratch: Scratch = None, text: str = "") -> None:
        super().__init__(folder, scratch)
        if not (self.folder / "run.json").is_file():
            raise InputError(f"{folder}: is not a folder of results: it has no run.json")
        self.run: dict[str, Any] = json.loads((self.folder / "run.json").read_bytes())
        """The contents of run.json: settings, priors, diagnostics and findings."""
        self.summary: pd.DataFrame = self.table("summary").set_index("name")
        """A row for each population-level quantity."""
        self._text = text

    @property
    def converged(self) -> bool:
        """Whether the run met the stop rule."""
        return bool(self.run["convergence"]["converged"])

    @property
    def fit_check_passed(self) -> bool | None:
        """Whether the model fits the data, for the kinds of fit that are checked."""
        passed: bool | None = (self.run["findings"].get("fit_check") or {}).get("passed")
        return passed

    @cached_property
    def cells(self) -> pd.DataFrame:
        """A row for each cell."""
        return self.table("cells").set_index("cell")

    @property
    def report(self) -> str:
        """The report, as one HTML page."""
        return (self.folder / "report.html").read_text(encoding="utf-8")

    def to_arviz(self) -> xarray.DataTree:
        """The draws, in memory, as ArviZ's functions take them. Each walker is a chain.

        That is a DataTree, unless the ArviZ installed is from before 1.0 and needs its InferenceData.
        """
        import xarray

        path = self.folder / "posterior.zarr"
        _native.check_draws(self.folder)
        try:
            draws = xarray.open_datatree(path, engine="zarr", consolidated=False).load()
        except ValueError as cause:
            raise InputError(f"{path}: is damaged: {cause}") from cause
        if find_spec("arviz") and version("arviz").startswith("0."):
            draws = import_module("arviz").from_datatree(draws)
        return draws

    def __repr__(self) -> str:
        return self._text or str(self.summary)

    def _repr_html_(self) -> str:
        # A frame of its own keeps the report's styles out of the notebook.
        style = "width: 100%; height: 720px; border: 0; background: white"
        return f'<iframe srcdoc="{html.escape(self.report)}" style="{style}" title="lagwalk report"></iframe>'


class Simulated(Folder):
    """Synthetic data. Each of its tables, such as `traces` and `truth`, is an attribute."""

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name.startswith("_") or name == "folder" or name not in self._tables():
            raise AttributeError(f"this simulation has no table {name!r}")
        return self.table(name)

    def __repr__(self) -> str:
        return f"Simulated data with the tables {', '.join(self._tables())}"

    def _tables(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("*.csv"))
