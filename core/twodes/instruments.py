"""What takes a measurement when the loop asks for one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from specloop.core.twodes.readers.scans import read_scan, require_signal, rows_for
from specloop.core.twodes.scan import Scan
from specloop.schemas.twodes import ScanMapping


class Instrument(Protocol):
    @property
    def name(self) -> str:
        """Recorded as the source of its measurements."""

    def measure(self, t2_fs: float) -> Scan:
        """The spectrum at one delay."""


@dataclass(frozen=True)
class Replay:
    """A recorded scan, of which a delay is revealed only when it is asked for."""

    path: Path
    mapping: ScanMapping

    @property
    def name(self) -> str:
        return str(self.path)

    def measure(self, t2_fs: float) -> Scan:
        scan = read_scan(self.path, self.mapping)
        scan = scan.take(rows_for(scan, [t2_fs], self.path))
        require_signal(scan, self.path)
        return scan
