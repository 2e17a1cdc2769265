"""The XAS section of the report."""

import itertools

import numpy as np

from specloop.core.common import plots
from specloop.core.xas.campaign import XasCampaign
from specloop.core.xas.comparison import ground_state
from specloop.core.xas.spectra import Spectra
from specloop.schemas.report import Figure, Section, TextTable
from specloop.schemas.xas import History, XasResult

_ENERGY, _TIME, _ABSORPTION = "energy (eV)", "time (fs)", "absorption (1/eV)"
_WINDOWS = 4


def section(campaign: XasCampaign, spectra: Spectra, result: XasResult) -> Section:
    found, history = spectra.time_map(), campaign.history
    panels = {"Time-resolved absorption of the ensemble": found.mean}
    if (still := ground_state(campaign)) is not None:
        panels["Its difference from the ground state"] = found.mean - still.spectrum.mean(0)
    figures = [
        plots.maps(title, (_TIME, found.time_fs), (_ENERGY, spectra.energy_ev), {"": values[None]})
        for title, values in panels.items()
    ]
    figures += [_examples(spectra), *_learning(campaign), _computed(spectra), _populations(spectra)]
    return Section(
        title="XAS, MOCK references" if result.mock else "XAS",
        verdict=result.verdict,
        sound=result.converged and not result.mock,
        tables=[TextTable(title="Run", rows=result.rows()), _by_time(history, found.time_fs)],
        figures=figures,
    )


def _examples(spectra: Spectra) -> Figure:
    frames, traces = spectra.frames, []
    rows = np.flatnonzero(frames.trajectory == 0)
    for row, colour in zip(
        np.unique(rows[np.linspace(0, len(rows) - 1, 3).astype(int)]), plots.PALETTE, strict=False
    ):
        name = f"{frames.time_fs[row]:g} fs, {frames.state[row]}"
        traces += plots.band(
            spectra.energy_ev, spectra.spectrum[row], 2 * spectra.std[row], name, colour
        )
    return plots.chart("Frames of the first trajectory, with ±2σ", _ENERGY, _ABSORPTION, traces)


def _learning(campaign: XasCampaign) -> list[Figure]:
    history = campaign.history
    rounds = history.rounds
    spread = [one.disagreement_percent for one in rounds]
    if campaign.settings.method == "paper":
        times = [one.time_fs or 0.0 for one in rounds]
        scored = [(times[call.round], call.score.cosine) for call in history.calls if call.score]
        cosines = [
            plots.dots([t for t, _ in scored], [c for _, c in scored], "next step's frames", size=5)
        ]
        return [
            plots.chart("Cosine similarity", "training time (fs)", "cosine", cosines),
            plots.chart(
                "Median relative spread", "training time (fs)", "%", [plots.line(times, spread, "")]
            ),
        ]
    traces = [plots.line([one.references for one in rounds], spread, "disagreement", plots.GREEN)]
    checked = [
        (one.references, e.percent, e.low, e.high)
        for one in rounds
        if (e := one.estimate) and e.checks > 3
    ]
    if checked:
        calls, mean, low, high = np.array(checked).T
        traces += plots.band(calls, mean, (low, high), "error on random checks, 90%")
        traces.append(
            plots.line(calls[[0, -1]], [campaign.settings.tolerance] * 2, "tolerance", plots.ORANGE)
        )
    return [
        plots.chart("Error against references", "reference calculations", "% of a spectrum", traces)
    ]


def _computed(spectra: Spectra) -> Figure:
    frames = spectra.frames
    traces = [
        plots.dots(frames.time_fs[rows][:5000], frames.trajectory[rows][:5000], name, colour, 6)
        for rows, name, colour in (
            (spectra.is_reference, "computed", plots.BLUE),
            (spectra.is_outside, "outside known ground", plots.ORANGE),
        )
    ]
    return plots.chart("Which frames were computed", _TIME, "trajectory", traces)


def _populations(spectra: Spectra) -> Figure:
    frames = spectra.frames
    _, slot = np.unique(
        np.digitize(frames.time_fs, np.histogram_bin_edges(frames.time_fs, 200)),
        return_inverse=True,
    )
    count = np.bincount(slot)
    times = np.bincount(slot, frames.time_fs) / count
    traces = [
        plots.line(
            times, np.bincount(slot, frames.state == state) / count, state, plots.PALETTE[index % 5]
        )
        for index, state in enumerate(np.unique(frames.state).tolist())
    ]
    return plots.chart("State populations", _TIME, "share of trajectories", traces)


def _by_time(history: History, times: np.ndarray) -> TextTable:
    edges, rows = np.linspace(times[0], times[-1], _WINDOWS + 1), []
    scored = [(call.time_fs, call.score) for call in history.calls[len(history.calls) // 4 :]]
    for low, high in itertools.pairwise(edges):
        inside = [score for t, score in scored if score and t is not None and low <= t <= high]
        if inside:
            error, cosine = np.mean([(one.error_percent, one.cosine) for one in inside], 0)
            rows.append(
                [f"{low:.4g} to {high:.4g}", str(len(inside)), f"{error:.1f}", f"{cosine:.3f}"]
            )
    return TextTable(
        title="References as predicted before they were learned; chosen ones are the hardest",
        header=[_TIME, "frames", "error (%)", "cosine"],
        rows=rows,
    )
