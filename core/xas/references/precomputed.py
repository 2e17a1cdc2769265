"""Sticks that were computed earlier, revealed one frame at a time."""

from pathlib import Path

from specloop.core.common.hdf5 import opened
from specloop.core.xas.broadening import Sticks
from specloop.core.xas.frames import Frames
from specloop.core.xas.molecule import Molecule
from specloop.core.xas.references.base import Job, Reference
from specloop.schemas.errors import InputError, ReferenceFailedError


class Precomputed(Reference):
    """Reads `energies_ev[frame, line]` and `strengths` from NAME.sticks.h5 beside NAME.extxyz."""

    method = "precomputed"

    def check(self, molecule: Molecule, frames: Frames) -> None:
        for index, source in enumerate(frames.sources):
            path, needed = _beside(source), frames.place[frames.trajectory == index].max() + 1
            with opened(path) as file:
                shapes: set[tuple[int, ...]] = {
                    getattr(file.get(name), "shape", ()) for name in ("energies_ev", "strengths")
                }
                edge = str(file.attrs.get("edge", molecule.element))
            shape = shapes.pop()
            if shapes or len(shape) != 2 or shape[0] < needed:
                raise InputError(
                    f"{path}: needs energies_ev and strengths of one shape, with a row for each of "
                    f"the {needed} frames of {source.name}; write it again"
                )
            if edge.split()[0] != molecule.element:
                raise InputError(f"{path}: holds the {edge} edge; set --element to match")

    def compute(self, job: Job) -> Sticks:
        with opened(_beside(job.source)) as file:
            if "converged" in file and not file["converged"][job.place]:
                raise ReferenceFailedError(f"{job.source.name}, frame {job.place}: not converged")
            return Sticks(file["energies_ev"][job.place], file["strengths"][job.place])


def _beside(trajectory: Path) -> Path:
    return trajectory.with_suffix(".sticks.h5")
