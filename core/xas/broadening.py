"""Stick spectra, and the pseudo-Voigt lines that they are broadened with."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Sticks:
    energy_ev: np.ndarray
    strength: np.ndarray


@dataclass(frozen=True)
class LineShape:
    """A pseudo-Voigt of unit area: a Lorentzian and a Gaussian, both of width `fwhm_ev`."""

    fwhm_ev: float
    lorentzian: float = 0.5

    def __call__(self, offset_ev: Tensor, stretch: Tensor | float = 1.0) -> Tensor:
        """The line's height `offset_ev` from its centre, when `stretch` times as wide."""
        narrowness = 2 / (self.fwhm_ev * stretch)
        square = (offset_ev * narrowness).square()
        gaussian = torch.exp(-math.log(2) * square.clamp(max=60))
        gaussian_height = (1 - self.lorentzian) * math.sqrt(math.log(2) / math.pi)
        return (gaussian_height * gaussian + self.lorentzian / math.pi / (1 + square)) * narrowness

    def broaden(self, sticks: Sticks, energy_ev: np.ndarray) -> np.ndarray:
        heights = self(torch.tensor(energy_ev[:, None] - sticks.energy_ev.astype(float)))
        return np.asarray(heights.numpy() @ sticks.strength)
