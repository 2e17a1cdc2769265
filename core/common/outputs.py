"""Files under names that users choose. An output replaces only an earlier output."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from specloop.core.common import hdf5
from specloop.core.common.store import campaign_owning
from specloop.core.common.tables import write_csv
from specloop.schemas.errors import InputError

_HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".nc", "")
# A table's axes and first quantity. Later columns depend on the settings.
_TELLING_COLUMNS = 3


def save(
    dataset: hdf5.Dataset,
    path: Path,
    inputs: Sequence[Path] = (),
    tables: Mapping[str, tuple[str, ...]] | None = None,
) -> list[Path]:
    """Write HDF5 and, beside it, a named CSV table for each set of dimensions: all or none."""
    if path.suffix.lower() not in _HDF5_SUFFIXES:
        raise InputError(f"{path}: the output is HDF5; name it {path.with_suffix('.h5').name}")
    if _is_taken(path, inputs) and not hdf5.is_ours(path):
        raise _foreign(path)
    columns = {
        path.with_name(f"{name}.csv"): dataset.columns(dimensions)
        for name, dimensions in (tables or {}).items()
    }
    for table, own in columns.items():
        if _is_taken(table, inputs) and not _starts_with(table, list(own)[:_TELLING_COLUMNS]):
            raise _foreign(table)
    dataset.save(path)
    for table, own in columns.items():
        write_csv(table, own)
    return [path, *columns]


def _is_taken(path: Path, inputs: Sequence[Path]) -> bool:
    """Whether there is content to lose. An input or a campaign's own file is refused outright."""
    if path.is_dir():
        raise InputError(f"{path}: a folder, where a file name is needed; name the file to write")
    if any(path.resolve() == source.resolve() for source in inputs):
        raise InputError(f"{path}: is also an input; choose another name for the output")
    if campaign := campaign_owning(path):
        raise InputError(f"{path}: belongs to the campaign {campaign}; choose another name")
    return path.exists() and path.stat().st_size > 0


def _starts_with(table: Path, names: list[str]) -> bool:
    header = ",".join(names).encode()
    with table.open("rb") as file:
        return file.read(len(header)) == header


def _foreign(path: Path) -> InputError:
    return InputError(
        f"{path}: is there already, and specloop did not write it; move it or write elsewhere"
    )
