"""The 2DES loop's decisions, as ask and tell on a campaign folder."""

import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from specloop.core.common import hdf5
from specloop.core.common.device import choose_device
from specloop.core.common.files import digest
from specloop.core.common.report import publish
from specloop.core.common.store import REPORT, Half
from specloop.core.twodes import measurements
from specloop.core.twodes.committee import Committee
from specloop.core.twodes.design import suggest
from specloop.core.twodes.extras import Extras
from specloop.core.twodes.figures import section
from specloop.core.twodes.fit import fit_committee
from specloop.core.twodes.quantities import summarise
from specloop.core.twodes.scan import Experiment, Scan, same_delay
from specloop.schemas.errors import InputError, NothingToChooseError
from specloop.schemas.twodes import (
    Decision,
    FitResult,
    FitSettings,
    Suggestion,
    TwoDHistory,
    TwoDSettings,
)

log = logging.getLogger(__name__)

_PLANNED_AHEAD = 4


class TwoDCampaign:
    """`ask` for delays, `tell` each spectrum as it arrives, and `fit`."""

    def __init__(self, root: Path, changes: Mapping[str, Any] | None = None) -> None:
        """`changes` apply to this object alone, and are not stored."""
        self.root, self.half = root, Half(root, "2des")
        self.settings = self.half.settings(TwoDSettings, changes)
        self.history = self.half.record("history.json", TwoDHistory) or TwoDHistory()

    @cached_property
    def committee(self) -> Committee:
        if not (self.half / "model.h5").exists():
            raise InputError(f"{self.root}: has not been fitted yet; run its fit or loop again")
        return Committee.load(self.half / "model.h5").to(choose_device(self.settings.device))

    @property
    def measured_t2_fs(self) -> list[float]:
        return list(dict.fromkeys(one.t2_fs for one in self.history.measurements if one.used))

    @property
    def input_files(self) -> list[Path]:
        named = (value for _, value in self.settings if isinstance(value, Path))
        return [*named, *(Path(one.source) for one in self.history.measurements)]

    def ask(self) -> list[float]:
        """The delays to measure now; none once the loop is over."""
        settings, measured = self.settings, self.measured_t2_fs
        left = settings.budget - len(measured)
        for wanted in (settings.start, self.history.pending_t2_fs):
            if missing := [t for t in wanted if not any(same_delay(t, have) for have in measured)]:
                return missing[: max(left, 0)]
        if left <= 0:
            return []
        self.fit()
        suggestion = self._choose(min(left, _PLANNED_AHEAD))
        if suggestion is None or (suggestion.converged and settings.tolerance):
            return []
        with self.half.writing():
            self.history.pending_t2_fs = suggestion.t2_fs[:1]
            self._remember(suggestion)
        log.info(
            "2DES: spread %.1f%%; next, %g fs",
            suggestion.expected_error_percent,
            suggestion.t2_fs[0],
        )
        return self.history.pending_t2_fs

    def tell(self, scan: Scan, source: str) -> None:
        with self.half.writing():
            listed, new = measurements.merged(self.half, self.history.measurements, scan, source)
            for name, delay in new.items():
                delay.dataset().save(self.half / name)
            self.history.measurements = measurements.only(listed, scan, scan)
            self.half.save_record("history.json", self.history)

    def fit(self) -> float:
        """Bring the committee up to date with the data. Returns the seconds that its fit took."""
        path, extras = self.half / "model.h5", Extras.load(self.half / "extras.h5")
        fingerprint = digest(
            self.settings.model_dump_json(include=set(FitSettings.model_fields) - {"device"}),
            [one.file for one in self.history.measurements if one.used],
            self.history.temperature_k,
            extras.digest(),
        )
        if path.exists():
            with hdf5.opened(path) as file:
                if file.attrs["fingerprint"] == fingerprint:
                    return float(file.attrs["fit_seconds"])
        with self.half.writing():
            experiment, start = self.experiment(), time.perf_counter()
            self.committee = fit_committee(experiment, self.settings, extras.prior())
            seconds = time.perf_counter() - start
            dataset = self.committee.dataset()
            dataset.attributes |= {"fingerprint": fingerprint, "fit_seconds": seconds}
            dataset.save(path)
        log.info("2DES: fitted %d delay(s) in %.1f s", len(self.measured_t2_fs), seconds)
        return seconds

    def suggest(self, count: int = 1) -> Suggestion:
        settings = self.settings
        if self.history.offered_t2_fs and not (settings.candidates or settings.range_fs):
            settings = settings.model_copy(update={"candidates": self.history.offered_t2_fs})
        return suggest(self.committee, settings, count, seed=settings.seed)

    def finish(self) -> FitResult:
        """Fit if need be, choose the next delay, and write the report."""
        with self.half.writing():
            seconds = self.fit()
            with torch.inference_mode():
                result = summarise(self.committee, seconds)
                result.next, result.report = self._choose(1), str(self.root / REPORT)
                if result.next is not None:
                    self._remember(result.next)
                publish(self.half, section(self.committee, self.experiment(), result))
        return result

    def experiment(self) -> Experiment:
        scan = measurements.combined(self.half, self.history.measurements)
        return Extras.load(self.half / "extras.h5").experiment(scan, self.history.temperature_k)

    def _choose(self, count: int) -> Suggestion | None:
        """As many of `count` as are left to choose."""
        for size in range(count, 0, -1):
            with suppress(NothingToChooseError):
                return self.suggest(size)
        return None

    def _remember(self, suggestion: Suggestion) -> None:
        decision = Decision(
            fitted_t2_fs=self.committee.verdict.t2_fs,
            reorganisation_energy_cm1=float(self.committee.amplitude_cm1[:, 1:].sum(1).mean()),
            suggestion=suggestion,
        )
        if self.history.decisions[-1:] != [decision]:
            self.history.decisions.append(decision)
        self.half.save_record("history.json", self.history)
