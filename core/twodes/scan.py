"""Measured spectra, and the layout that a prediction shares with them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from specloop.core.common.hdf5 import Dataset
from specloop.core.twodes.noise import white_noise

Kind = Literal["absorptive", "rephasing", "nonrephasing"]


@dataclass(frozen=True)
class Curve:
    """A spectrum on one ascending axis: absorption, fluorescence or a laser's intensity."""

    frequency_cm1: np.ndarray
    values: np.ndarray

    def at(self, frequency_cm1: np.ndarray) -> np.ndarray:
        return np.asarray(np.interp(frequency_cm1, self.frequency_cm1, self.values, 0, 0))

    def store(self, dataset: Dataset, name: str) -> None:
        dataset.add(f"{name}_w", f"{name}_w", self.frequency_cm1, "cm-1")
        dataset.add(name, f"{name}_w", self.values, "arbitrary")

    @classmethod
    def restore(cls, arrays: dict[str, np.ndarray], name: str) -> Self | None:
        return cls(arrays[f"{name}_w"], arrays[name]) if name in arrays else None


@dataclass(frozen=True)
class Layout:
    """The axes and conventions of one 2D spectrum, in the user's own order."""

    excitation: np.ndarray  # ω₁ in cm⁻¹, or t₁ in fs where `frame_cm1` is set
    w3_cm1: np.ndarray
    kind: Kind = "absorptive"
    is_complex: bool = False
    frame_cm1: float | None = None  # the rotating frame of t₁; zero is the laboratory's
    conjugate: bool = False  # the data's sign of i is the opposite of ours

    @property
    def in_time(self) -> bool:
        return self.frame_cm1 is not None

    @property
    def first_axis(self) -> str:
        return "t1" if self.in_time else "w1"

    @property
    def window_cm1(self) -> tuple[float, float]:
        axes = self.w3_cm1 if self.in_time else np.r_[self.excitation, self.w3_cm1]
        return float(axes.min()), float(axes.max())

    @property
    def is_infrared(self) -> bool:
        return self.window_cm1[1] < 4500

    def matches(self, other: Self) -> bool:
        mine, theirs = ((x.kind, x.is_complex, x.frame_cm1) for x in (self, other))
        axes = ((self.excitation, other.excitation), (self.w3_cm1, other.w3_cm1))
        return mine == theirs and all(
            a.shape == b.shape and np.allclose(a, b, rtol=1e-6) for a, b in axes
        )

    def store(self, dataset: Dataset) -> None:
        first = self.first_axis
        dataset.add(first, first, self.excitation, "fs" if self.in_time else "cm-1")
        dataset.add("w3", "w3", self.w3_cm1, "cm-1")
        dataset.attributes |= {
            "kind": self.kind,
            "is_complex": int(self.is_complex),
            "conjugate": int(self.conjugate),
        }
        if self.in_time:
            dataset.attributes["frame_cm1"] = self.frame_cm1

    @classmethod
    def restore(cls, arrays: dict[str, np.ndarray], attributes: dict[str, Any]) -> Self:
        frame = attributes.get("frame_cm1")
        return cls(
            arrays["w1" if frame is None else "t1"],
            arrays["w3"],
            attributes["kind"],
            bool(attributes["is_complex"]),
            None if frame is None else float(frame),
            bool(attributes["conjugate"]),
        )


@dataclass(frozen=True)
class Scan:
    """2D spectra at several waiting times. A masked pixel is NaN."""

    signal: np.ndarray  # [t2, excitation, w3]
    t2_fs: np.ndarray
    layout: Layout
    temperature_k: float | None = None
    weight: np.ndarray | None = None  # 1/variance up to a factor at each delay, shaped as `signal`
    simulated: bool = False

    def take(self, rows: list[int]) -> Self:
        weight = None if self.weight is None else self.weight[rows]
        return replace(self, signal=self.signal[rows], t2_fs=self.t2_fs[rows], weight=weight)

    @classmethod
    def joined(cls, scans: Sequence[Self]) -> Self:
        """Scans of one layout as one."""
        weights = [np.ones(s.signal.shape) if s.weight is None else s.weight for s in scans]
        return replace(
            scans[0],
            signal=np.concatenate([scan.signal for scan in scans]),
            t2_fs=np.concatenate([scan.t2_fs for scan in scans]),
            weight=None if all(s.weight is None for s in scans) else np.concatenate(weights),
        )

    def averaged(self) -> Self:
        """With the repeats of each delay averaged, each weighted by its own noise."""
        groups: dict[int, list[int]] = {}
        for row, delay in enumerate(self.t2_fs):
            first = next((first for first in groups if same_delay(self.t2_fs[first], delay)), row)
            groups.setdefault(first, []).append(row)
        if len(groups) == len(self.t2_fs):
            return self
        return self.joined([self.take(rows)._mean() for rows in groups.values()])

    def _mean(self) -> Self:
        if len(self.t2_fs) == 1:
            return self
        given = np.ones(self.signal.shape) if self.weight is None else self.weight
        noise = np.array([white_noise(image) for image in self.signal * np.sqrt(given)])
        trust = (noise.min() / noise) ** 2 if noise.all() else np.ones(len(noise))
        weight = np.isfinite(self.signal) * given * trust[:, None, None]
        total = weight.sum(0, keepdims=True)
        mean = (np.nan_to_num(self.signal) * weight).sum(0) / np.where(total > 0, total, np.nan)
        even = self.weight is None and np.ptp(total[total > 0] if total.any() else total) < 1e-9
        return replace(self, signal=mean, t2_fs=self.t2_fs[:1], weight=None if even else total)

    def row_of(self, t2_fs: float) -> int | None:
        """The row nearest `t2_fs`, if it agrees to the digits that people type."""
        row = int(np.argmin(np.abs(self.t2_fs - t2_fs)))
        return row if same_delay(float(self.t2_fs[row]), t2_fs) else None

    def dataset(self) -> Dataset:
        dataset = Dataset()
        dataset.add("t2", "t2", self.t2_fs, "fs")
        self.layout.store(dataset)
        dimensions = f"t2 {self.layout.first_axis} w3"
        dataset.add("signal", dimensions, self.signal, "arbitrary")
        if self.weight is not None:
            dataset.add("weight", dimensions, self.weight)
        if self.temperature_k is not None:
            dataset.attributes["temperature_K"] = self.temperature_k
        dataset.attributes["simulated"] = int(self.simulated)
        return dataset

    @classmethod
    def restore(cls, arrays: dict[str, np.ndarray], attributes: dict[str, Any]) -> Self:
        layout, kelvin = Layout.restore(arrays, attributes), attributes.get("temperature_K")
        temperature = None if kelvin is None else float(kelvin)
        return cls(
            arrays["signal"],
            arrays["t2"],
            layout,
            temperature,
            arrays.get("weight"),
            bool(attributes["simulated"]),
        )


def error_percent(predicted: np.ndarray, true: np.ndarray) -> float:
    """‖predicted − true‖ / ‖true‖ at each delay, averaged over the delays. NaN is left out."""
    miss, size = (np.nansum(np.abs(x) ** 2, (1, 2)) for x in (predicted - true, true))
    return float(100 * np.sqrt(miss / size).mean())


def same_delay(first_fs: float, second_fs: float) -> bool:
    return abs(first_fs - second_fs) <= 0.051 + 1e-6 * abs(first_fs)


@dataclass(frozen=True)
class Experiment:
    """All the data that one fit sees."""

    temperature_k: float
    scan: Scan | None = None
    absorption: Curve | None = None  # absorbance, which carries a factor ω
    fluorescence: Curve | None = None  # photons per cm⁻¹, which carry ω³
    pump: Curve | None = None  # intensity per cm⁻¹
    probe: Curve | None = None
    pump_probe: Scan | None = None  # with one row along the excitation axis

    @property
    def is_infrared(self) -> bool:
        """Whether the transition is a vibration: a harmonic ladder in a solvent, with no modes."""
        return self.scan is not None and self.scan.layout.is_infrared
