"""What both loops' results are made of: arrays with named coordinates, and figures."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from specloop.api.inputs import File
from specloop.core.common import outputs
from specloop.core.common.hdf5 import Dataset
from specloop.schemas.errors import InputError
from specloop.schemas.report import Figure

if TYPE_CHECKING:
    import plotly.graph_objects as go
    import xarray


class Arrays:
    """Arrays with named coordinates and units. `arrays["signal"]` is an xarray DataArray."""

    def __init__(
        self, dataset: Dataset, draw: Callable[[], Figure], inputs: Sequence[Path] = ()
    ) -> None:
        self.dataset, self._draw, self._inputs = dataset, draw, inputs

    @cached_property
    def data(self) -> "xarray.Dataset":
        return self.dataset.to_xarray()

    def __getitem__(self, name: str) -> "xarray.DataArray":
        return self.data[name]

    def __repr__(self) -> str:
        return repr(self.data)

    def plot(self) -> "go.Figure":
        return drawn(self._draw())

    def save(self, path: File) -> None:
        """As HDF5, which xarray opens. It replaces nothing but an earlier output."""
        outputs.save(self.dataset, Path(path), self._inputs)


def drawn(figure: Figure) -> "go.Figure":
    import plotly.graph_objects as go  # slow to import

    style = {"template": "none", "title": {"text": figure.title}, "margin": {"t": 80}}
    return go.Figure(figure.plot).update_layout(style)


def named(figures: Sequence[Figure], name: str) -> "go.Figure":
    by_name = {figure.name: figure for figure in figures}
    if name not in by_name:
        raise InputError(f"plot: there is no figure {name!r}; choose from {', '.join(by_name)}")
    return drawn(by_name[name])
