"""From an experiment to a committee: find the minimum, then draw the members around it."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from specloop.core.common.device import choose_device
from specloop.core.twodes.committee import Committee
from specloop.core.twodes.density import SpectralDensity
from specloop.core.twodes.paper import fit_as_published
from specloop.core.twodes.parameters import NAMES, POSITIVE, named
from specloop.core.twodes.prior import Mixture, PositivePrior
from specloop.core.twodes.problem import (
    Data,
    Estimate,
    Linearisation,
    advantage,
    chi2_of,
    descend,
)
from specloop.core.twodes.scan import Experiment
from specloop.core.twodes.starts import esa_guesses, find_band, first_guesses
from specloop.core.twodes.unknowns import Unknowns
from specloop.core.twodes.verdict import judge
from specloop.schemas.twodes import FitSettings

_STEPS = 25
_LAB_EVIDENCE = 30.0  # the fall in χ² that shows a measurement not to be ideal
_LAB_DISORDER = 0.15  # of the solvent's λ, expected before the data
_NOISE_GAIN = 1.15  # members' spread falls short of the error without it: see docs/methods.md
_CORRECTIONS = 2


def fit_committee(
    experiment: Experiment, settings: FitSettings, known: SpectralDensity | None = None
) -> Committee:
    """Fit Gaussian-mixture spectral densities. `known` is a J for the prior to resemble."""
    device = choose_device(settings.device)
    if settings.method == "paper":
        return _committee(*fit_as_published(experiment, settings, device), None)
    with torch.inference_mode():
        mixture = _mixture_for(experiment).to(device)
        searches = [_Search(each, mixture, settings, known) for each in _conventions(experiment)]
        search = min(searches, key=lambda one: one.first_misfit)
        estimate = search.run()
        rng = np.random.default_rng(settings.seed)
        members, covariance = _draw_members(search.data, estimate, settings.committee_size, rng)
        return _committee(search.data, estimate, members, covariance)


def _mixture_for(experiment: Experiment) -> Mixture:
    spans, longest = [], 0.0
    if (scan := experiment.scan) is not None:
        spans.append(np.ptp(scan.layout.window_cm1))
        longest = float(scan.t2_fs[scan.t2_fs < 3000].max(initial=0))
    if experiment.absorption is not None:
        spans.append(np.ptp(experiment.absorption.frequency_cm1))
    return Mixture.covering(float(max(spans)), longest, modes=not experiment.is_infrared)


def _conventions(experiment: Experiment) -> list[Experiment]:
    """Complex data may have either sign of i. The fit tells which, and reports it."""
    scan = experiment.scan
    if scan is None or not scan.layout.is_complex:
        return [experiment]
    layouts = [replace(scan.layout, conjugate=flipped) for flipped in (False, True)]
    return [replace(experiment, scan=replace(scan, layout=layout)) for layout in layouts]


class _Search:
    """Looks for the simplest model that reaches the noise, from several starts if it must."""

    def __init__(
        self,
        experiment: Experiment,
        mixture: Mixture,
        settings: FitSettings,
        known: SpectralDensity | None,
    ) -> None:
        self.data, self._settings = Data(experiment, mixture), settings
        self._band = find_band(experiment, self.data.observation)
        self._known = None if known is None else mixture.resembling(known)
        self._guesses = first_guesses(self.data, self._band, self._known, settings.probe_power)

    @property
    def first_misfit(self) -> float:
        first = self._estimate(*self._guesses[0], lab=False)
        return sum(misfit.chi2 / misfit.count for misfit in first.misfits.values())

    def run(self) -> Estimate:
        experiment, model = self.data.experiment, self._settings.model
        is_real = experiment.pump or experiment.probe or experiment.is_infrared
        if model == "auto" and (is_real or experiment.scan is None):
            model = "lab"
        best = None
        for guess in self._guesses:
            found = self._from(guess, model)
            if best is None or advantage(self.data, found, best) > 0:
                stalled, best = False, found
            else:
                stalled = advantage(self.data, best, found) < _LAB_EVIDENCE
            # A second start that ends in the same place shows that the misfit is the model's.
            if best.is_noise or stalled:
                break
        assert best is not None
        return Estimate.at(self.data, best.unknowns, best.prior, best.x)

    def _from(self, guess: tuple[Tensor, Tensor], model: str) -> Estimate:
        if model == "lab":
            return self._in_lab(self._settle(self._estimate(*guess, lab=True, esa=False), 8))
        ideal = self._settle(self._estimate(*guess, lab=False), _STEPS)
        if model == "ideal":
            return ideal
        if ideal.is_noise:
            trial = descend(self.data, self._with_esa(ideal)[0], 1)
            if advantage(self.data, trial, ideal) < _LAB_EVIDENCE + 2 * len(self._drift(ideal)):
                return ideal
        lab = self._from(guess, "lab")
        # The extra freedom may only have led out of a false minimum.
        amplitude, values = lab.unknowns.amplitude(lab.x), lab.unknowns.values(lab.x)
        again = self._settle(self._estimate(amplitude, values, lab=False), 8)
        ideal = again if advantage(self.data, again, ideal) > 0 else ideal
        needed = _LAB_EVIDENCE + 2 * len(self._drift(ideal))
        return lab if advantage(self.data, lab, ideal) > needed else ideal

    def _in_lab(self, start: Estimate) -> Estimate:
        if self.data.scan_term is None:
            return self._settle(start, _STEPS)
        best = None
        for guess in self._with_esa(start)[:2]:
            found = self._settle(guess, _STEPS)
            best = found if best is None or advantage(self.data, found, best) > 0 else best
            if best.is_noise:
                break
        assert best is not None
        return best

    def _with_esa(self, estimate: Estimate) -> list[Estimate]:
        unknowns = estimate.unknowns
        estimate = Estimate.at(self.data, unknowns, estimate.prior, estimate.x)
        return [
            self._estimate(unknowns.amplitude(x), unknowns.values(x), unknowns.drift(x), lab=True)
            for x in esa_guesses(self.data, estimate, self._band)[:2]
        ]

    def _settle(self, estimate: Estimate, steps: int) -> Estimate:
        """Descend; and once more if λ has moved far from the λ that the prior was scaled to."""
        found = descend(self.data, estimate, steps)
        count = len(self.data.mixture)
        if abs(float(found.x[:count].sum() / found.prior.mean[:count].sum()) - 1) > 0.25:
            lab = bool(found.unknowns.spread[0] > 0)
            prior = self._prior(found.unknowns, found.x[:count], lab)
            found = descend(self.data, replace(found, prior=prior), steps)
        return found

    def _estimate(
        self,
        amplitude: Tensor,
        values: Tensor,
        drift: Tensor | None = None,
        *,
        lab: bool,
        esa: bool = True,
    ) -> Estimate:
        unknowns = Unknowns.of(
            self.data.mixture,
            self.data.experiment,
            named(values),
            self._band.width_cm1,
            lab=lab,
            esa=esa,
            probe_power=self._settings.probe_power,
        )
        rest = torch.cat([values, unknowns.centre[len(NAMES) :] if drift is None else drift])
        rest = torch.where(unknowns.spread > 0, rest, unknowns.centre)
        rest[:POSITIVE] = torch.maximum(rest[:POSITIVE], 0.01 * unknowns.spread[:POSITIVE])
        prior = self._prior(unknowns, amplitude, lab)
        return Estimate.at(self.data, unknowns, prior, torch.cat([amplitude, rest]))

    def _prior(self, unknowns: Unknowns, amplitude: Tensor, lab: bool) -> PositivePrior:
        mixture = self.data.mixture
        shares = mixture.typical() if self._known is None else self._known.clone()
        if lab:
            shares[0] = mixture.typical(disorder_share=_LAB_DISORDER)[0]
        prior = PositivePrior.of_mixture(mixture, shares, float(amplitude.sum()))
        return prior.joined(unknowns.positive_prior)

    @staticmethod
    def _drift(estimate: Estimate) -> Tensor:
        return estimate.unknowns.drift(estimate.x)


def _draw_members(
    data: Data, estimate: Estimate, count: int, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Each member fits its own noisy copy of the data under its own random prior.

    All share one linearisation. Each member's true residual is then fed back through it, which
    corrects for the model's curvature. Also returns the covariance that choosing a delay needs.
    """
    unknowns, centre = estimate.unknowns, estimate.x[None]
    estimate = replace(
        estimate, prior=estimate.prior.adapted(data.mixture, unknowns.amplitude(estimate.x))
    )
    linearisation = Linearisation(data, estimate)
    residuals, variants = estimate.residuals(data, centre), estimate.prior.variants(data.mixture)
    evidence = linearisation.fit.evidence(linearisation.target(centre, residuals), variants)
    priors = variants.draw(evidence, data.mixture, count, rng)
    # Opposite pairs keep the added noise out of the committee's mean.
    noise = centre.new_tensor(rng.normal(size=(-(-count // 2), len(linearisation.rows))))
    noise = _NOISE_GAIN * torch.cat([noise, -noise])[:count]
    allowed = chi2_of(residuals) + 3 * _NOISE_GAIN**2 * linearisation.fit.rank + 30
    x = linearisation.solve(centre, residuals, priors, noise)
    residuals = estimate.residuals(data, x)
    for _ in range(_CORRECTIONS):
        trial = linearisation.solve(x, residuals, priors, noise)
        trial_residuals = estimate.residuals(data, trial)
        better = chi2_of(trial_residuals) < chi2_of(residuals).nan_to_num(torch.inf).clamp(
            min=allowed
        )
        x = torch.where(better[:, None], trial, x)
        for old, new in zip(residuals, trial_residuals, strict=True):
            old[better] = new[better]
        if (chi2_of(residuals) < allowed).all():
            break
    # A member that still misses the data is drawn towards the minimum until it does not.
    strays = (~(chi2_of(residuals) < allowed)).nonzero()[:, 0]
    for _ in range(12):
        if not len(strays):
            break
        x[strays] = centre + 0.7 * (x[strays].where(x[strays].isfinite(), centre) - centre)
        strays = strays[~(estimate.chi2(data, x[strays]) < allowed)]
    positive = x[:, unknowns.active[: len(estimate.prior.mean)]]
    reduced = linearisation.fit.covariance((positive * priors.lump).mean(0))
    covariance = x.new_zeros(unknowns.size, unknowns.size)
    covariance[unknowns.active[:, None], unknowns.active] = reduced
    return x, covariance


def _committee(
    data: Data, estimate: Estimate, members: Tensor, covariance: Tensor | None
) -> Committee:
    experiment, unknowns = data.experiment, estimate.unknowns
    kept = len(data.mixture) + len(NAMES)
    return Committee(
        mixture=data.mixture,
        amplitude_cm1=unknowns.amplitude(members),
        values=unknowns.values(members),
        temperature_k=experiment.temperature_k,
        layout=None if experiment.scan is None else experiment.scan.layout,
        pump=experiment.pump,
        probe=experiment.probe,
        signal_unit=1.0 if data.observation is None else data.observation.peak,
        covariance=None if covariance is None else covariance[:kept, :kept],
        verdict=judge(data, estimate, published=covariance is None),
    )
