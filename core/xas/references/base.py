"""The one interface behind which every source of reference spectra stands."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from specloop.core.xas.broadening import Sticks
from specloop.core.xas.frames import Frames
from specloop.core.xas.molecule import Molecule
from specloop.schemas.xas import XasSettings


@dataclass(frozen=True)
class Job:
    """One reference calculation. It holds all that a worker needs."""

    key: str
    molecule: Molecule
    positions: np.ndarray  # [atom, 3] in Å
    state: str  # as `Reference.computed_as` named it
    source: Path  # the trajectory, and the frame's place in it
    place: int


class Reference(ABC):
    """Makes stick spectra. Instances are sent to workers, so they must be picklable."""

    is_mock = False

    def __init__(self, settings: XasSettings) -> None:
        self.settings = settings

    @property
    @abstractmethod
    def method(self) -> str:
        """All that affects a result besides the job. It is part of every result's key."""

    @abstractmethod
    def compute(self, job: Job) -> Sticks:
        """Raise `ReferenceFailedError` if this frame fails, and `InputError` if every one would."""

    @property
    def side_by_side(self) -> int:
        """How many calculations may run at once."""
        return self.settings.cores

    def computed_as(self, state: str) -> str:
        """The state that is computed for a frame in `state`."""
        return state

    def caveats(self, frames: Frames) -> list[str]:
        """Sentences that every output carries: what the error estimate leaves out."""
        return ["MOCK references: these spectra are made up, not physics."] * self.is_mock

    def check(self, molecule: Molecule, frames: Frames) -> None:  # noqa: B027
        """Raise `InputError` before anything is spent, if these frames cannot be computed."""
