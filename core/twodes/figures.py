"""The 2DES section of the report."""

import numpy as np

from specloop.core.common import plots
from specloop.core.twodes import observables
from specloop.core.twodes.committee import Committee
from specloop.core.twodes.design import disagreement
from specloop.core.twodes.forward import Linear
from specloop.core.twodes.quantities import NINETY
from specloop.core.twodes.response import BLEACH, EMISSION
from specloop.core.twodes.scan import Experiment, Layout, Scan
from specloop.schemas.report import Figure, Section, TextTable
from specloop.schemas.twodes import FitResult, Suggestion

_MOST_MAPS = 12
_T2 = "t₂ (fs)"
_WAVENUMBER = "wavenumber (cm⁻¹)"


def section(committee: Committee, experiment: Experiment, result: FitResult) -> Section:
    scan, suggestion = experiment.scan, result.next
    figures = [] if scan is None else [_fit_maps(committee, scan)]
    figures += _curves(committee, experiment)
    verdict = result.verdict
    if suggestion is not None:
        figures += _against_delay(committee, suggestion)
        verdict += f" {suggestion.advice} Next delay: {suggestion.t2_fs[0]:g} fs."
    modes = [
        [str(mode.frequency_cm1), str(mode.huang_rhys), str(mode.reorganisation_energy_cm1)]
        for mode in result.modes
    ]
    header = ["frequency (cm⁻¹)", "Huang-Rhys factor", "λ (cm⁻¹)"]
    return Section(
        title="2DES, simulated data" if scan and scan.simulated else "2DES",
        verdict=verdict,
        sound=result.reaches_noise,
        tables=[
            TextTable(title="Fit (± one standard deviation)", rows=result.rows()),
            *([TextTable(title="Resolved modes", header=header, rows=modes)] if modes else []),
        ],
        figures=figures,
    )


def scan_maps(scan: Scan) -> Figure:
    rows = _spread_over(scan.t2_fs.tolist())
    return _maps("Spectra", scan.layout, scan.t2_fs[rows].tolist(), {"signal": scan.signal[rows]})


def _maps(title: str, layout: Layout, t2_fs: list[float], panels: dict[str, np.ndarray]) -> Figure:
    across = "t₁ (fs)" if layout.in_time else "excitation ω₁ (cm⁻¹)"
    return plots.maps(
        title + (" (real part)" if layout.is_complex else ""),
        (across, layout.excitation),
        ("detection ω₃ (cm⁻¹)", layout.w3_cm1),
        {name: values.real for name, values in panels.items()},
        [f"{delay:g} fs" for delay in t2_fs],
    )


def _spread_over(values: list[float]) -> np.ndarray:
    """The places of a few of `values`, in rising order."""
    order = np.argsort(values)
    return order[np.unique(np.linspace(0, len(order) - 1, _MOST_MAPS).round().astype(int))]


def _fit_maps(committee: Committee, scan: Scan) -> Figure:
    rows = _spread_over(scan.t2_fs.tolist())
    delays = scan.t2_fs[rows].tolist()
    drift = 1 + np.array(committee.verdict.drift)[rows, None, None]
    fitted = drift * committee.averaged().predict(delays).scan.signal
    panels = {
        "measured": scan.signal[rows],
        "fitted": fitted,
        "residual": scan.signal[rows] - fitted,
    }
    return _maps("Measured and fitted spectra", scan.layout, delays, panels)


def _curves(committee: Committee, experiment: Experiment) -> list[Figure]:
    drawn = observables.curves(committee, [0.0])
    low, high = drawn["spectral_density_low"], drawn["spectral_density_high"]
    density = plots.band(drawn["w"], drawn["spectral_density"], (low, high), "J(ω)")
    spectra = []
    kind: Linear
    for kind, colour in (("absorption", plots.BLUE), ("fluorescence", plots.ORANGE)):
        spectra += plots.band(
            drawn["frequency"], drawn[kind], NINETY * drawn[f"{kind}_std"], kind, colour
        )
        if (curve := getattr(experiment, kind)) is not None:
            height = (curve.values - curve.values.min()) / np.ptp(curve.values)
            spectra.insert(
                0, plots.dots(curve.frequency_cm1, height, f"measured {kind}", plots.BLACK, 3)
            )
    shift = plots.band(
        drawn["t"], drawn["stokes_shift"], NINETY * drawn["stokes_shift_std"], "shift"
    )
    return [
        plots.chart("Spectral density, with its 90% band", _WAVENUMBER, "J (cm⁻¹)", density),
        plots.chart("Linear spectra", _WAVENUMBER, "intensity over its peak", spectra),
        plots.chart("Dynamic Stokes shift", "time (fs)", "shift (cm⁻¹)", shift),
    ]


def _against_delay(committee: Committee, suggestion: Suggestion) -> list[Figure]:
    measured = [t for t in committee.verdict.t2_fs if t <= suggestion.curve_t2_fs[-1]]
    times = np.union1d(suggestion.curve_t2_fs, measured)
    curve = disagreement(committee, times.tolist())

    def marks(values: np.ndarray) -> list[plots.Trace]:
        return [
            plots.dots(delays, np.interp(delays, times, values), name, colour, 10)
            for delays, name, colour in (
                (measured, "measured", plots.BLACK),
                (suggestion.t2_fs, "next", plots.ORANGE),
            )
        ]

    mean, reach = curve.brightest.mean(0), NINETY * curve.brightest.std(0, ddof=1)
    delays, typical = times[_spread_over(times.tolist())].tolist(), committee.averaged()
    parts = {
        "whole": typical.predict(delays).scan.signal,
        "bleach": typical.predict(delays, BLEACH).scan.signal,
        "emission": typical.predict(delays, EMISSION).scan.signal,
    }
    spread = [plots.line(times, curve.percent, "spread"), *marks(curve.percent)]
    brightest = [*plots.band(times, mean, reach, "committee, 90%"), *marks(mean)]
    return [
        plots.chart("The committee's disagreement", _T2, "spread (% of the spectrum)", spread),
        plots.chart("The brightest pixel", _T2, "signal", brightest),
        _maps("Predicted spectra", committee.axes, delays, parts),
    ]
