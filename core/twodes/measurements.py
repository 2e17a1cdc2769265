"""The measured delays of a campaign: one file each, and a list of those that count."""

import math

import numpy as np

from specloop.core.common import hdf5
from specloop.core.common.files import digest
from specloop.core.common.store import Half
from specloop.core.twodes.noise import white_noise
from specloop.core.twodes.scan import Scan, same_delay
from specloop.schemas.errors import InputError
from specloop.schemas.twodes import Measurement

_AGREEMENT = 1.3  # the most by which two repeats may differ, in units of their noise


def file_name(delay: Scan) -> str:
    """Named by its content, so that a file is never overwritten and a duplicate is recognised."""
    layout = delay.layout
    content = digest(
        delay.signal, delay.weight, layout.excitation, layout.w3_cm1, layout.kind, layout.frame_cm1
    )
    return f"measurements/{delay.t2_fs[0]:g}fs-{content}.h5"


def load(half: Half, measurement: Measurement) -> Scan:
    return Scan.restore(*hdf5.load(half / measurement.file))


def merged(
    half: Half, listed: list[Measurement], scan: Scan, source: str
) -> tuple[list[Measurement], dict[str, Scan]]:
    """The list with `scan`'s delays in it, and the files to write for them. Nothing is written.

    A changed file supersedes its old version, whose files stay on disk. Another file's spectrum
    at a known delay is a repeat if the two agree within their noise, and is refused if not.
    """
    delays = {file_name(one): one for one in (scan.take([row]) for row in range(len(scan.t2_fs)))}
    own = [entry for entry in listed if entry.source == source]
    moved = bool(own) and not load(half, own[0]).layout.matches(scan.layout)
    kept = [
        entry
        for entry in listed
        if entry.file in delays
        or entry.source != source
        or not (moved or scan.row_of(entry.t2_fs) is not None)
    ]
    if kept and not load(half, kept[0]).layout.matches(scan.layout):
        raise InputError(
            f"{source}: its axes differ from those of {kept[0].source} in {half.root}; "
            "put both on one grid, or use a new folder"
        )
    new = {name: one for name, one in delays.items() if name not in {entry.file for entry in kept}}
    for one in new.values():
        for entry in kept:
            if same_delay(entry.t2_fs, one.t2_fs[0]) and not _agree(load(half, entry), one):
                raise InputError(
                    f"{source}: its spectrum at {entry.t2_fs:g} fs differs by more than noise from "
                    f"that of {entry.source} in {half.root}; use a new folder for another sample"
                )
    added = [Measurement(t2_fs=one.t2_fs[0], file=name, source=source) for name, one in new.items()]
    return kept + added, new


def combined(half: Half, listed: list[Measurement]) -> Scan | None:
    """The measurements in use as one scan, in the order measured, with repeats averaged."""
    scans = [load(half, entry) for entry in listed if entry.used]
    return Scan.joined(scans).averaged() if scans else None


def _agree(first: Scan, second: Scan) -> bool:
    """Whether two spectra differ only by noise and a modest drift in amplitude."""
    a, b = first.signal[0], second.signal[0]
    both = np.isfinite(a) & np.isfinite(b)
    gain = np.clip(np.vdot(a[both], b[both]).real / np.vdot(a[both], a[both]).real, 0.8, 1.25)
    noise = math.hypot(white_noise(a), white_noise(b)) * math.sqrt(1 + first.layout.is_complex)
    floor = 1e-3 * np.abs(a[both]).max()
    return bool(np.sqrt(np.mean(np.abs(b - gain * a)[both] ** 2)) <= _AGREEMENT * noise + floor)


def only(listed: list[Measurement], whole: Scan, wanted: Scan) -> list[Measurement]:
    """With those delays of `whole` that are not `wanted` set aside, and the wanted ones in use."""
    use = {
        file_name(whole.take([row])): wanted.row_of(delay) is not None
        for row, delay in enumerate(whole.t2_fs)
    }
    return [entry.model_copy(update={"used": use.get(entry.file, entry.used)}) for entry in listed]
