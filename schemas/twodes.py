"""Settings and records of the 2DES loop."""

import math
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from specloop.schemas.base import (
    AnyCase,
    Computing,
    Delays,
    Location,
    Record,
    Settings,
    Span,
    listed,
    parse_times,
)

INSTRUMENTS = ("replay", "inbox", "simulator", "instrument")

Temperature = Annotated[float, Field(ge=1, le=2000)]
Positive = Annotated[float, Field(gt=0)]
KindName = Annotated[Literal["absorptive", "rephasing", "nonrephasing"], AnyCase]
AxisName = Annotated[Literal["t2", "w1", "t1", "w3"], AnyCase]


class ScanMapping(Settings):
    """How to read a 2D file. Needed only for what the file leaves open."""

    signal: str | None = None
    """The name of the array of spectra."""
    order: Annotated[tuple[AxisName, ...], BeforeValidator(listed)] | None = None
    """The array's axes, as in w3,w1,t2. For text matrices: rows,columns."""
    w1: str | None = None
    """The name of the excitation axis."""
    t1: str | None = None
    """The name of the coherence-time axis, for data not transformed along it."""
    w3: str | None = None
    """The name of the detection axis."""
    t2_axis: str | None = None
    """The name of the waiting-time axis."""
    delays: Annotated[tuple[float, ...], BeforeValidator(parse_times)] | None = None
    """The waiting times in fs, for a file or folder that does not hold them."""
    w1_unit: str | None = None
    """cm-1, nm, eV, THz or rad/fs."""
    w3_unit: str | None = None
    """cm-1, nm, eV, THz or rad/fs."""
    t1_unit: str | None = None
    """fs, ps or ns."""
    t2_unit: str | None = None
    """fs, ps or ns."""
    kind: KindName | None = None
    """Which spectrum it is. Real data are absorptive unless told."""
    frame_cm1: Annotated[float, Field(ge=0)] | None = None
    """The rotating frame of the excitation axis; 0 is the laboratory's."""
    variance: str | None = None
    """The name of an array of measured variances."""
    weight: str | None = None
    """The name of an array of weights, 1/variance up to a factor; zero masks a pixel."""
    background_fs: Annotated[float, Field(lt=0)] | None = None
    """A negative delay whose spectrum is subtracted from all others."""
    mask_diagonal_cm1: Positive | None = None
    """Leave out pixels this close to the diagonal, where scatter lies."""
    mask_w3_cm1: Span | None = None
    """Leave out this range LO:HI of detection frequencies."""


class DensitySettings(Settings):
    """How to read a spectral density."""

    density_kind: Annotated[Literal["j", "huang-rhys", "trajectory"], AnyCase] | None = None
    """What the file holds, if its header does not say."""
    density_unit: str | None = None
    """Of its frequencies or energy gaps, if its header does not say: cm-1, eV, meV, THz, …"""
    time_step_fs: Positive | None = None
    """The time between the rows of an energy-gap trajectory."""
    mode_width_cm1: Annotated[float, Field(ge=0.5, le=200)] = 5.0
    """The standard deviation given to each mode of a Huang-Rhys table."""
    solvent_cm1: Annotated[float, Field(ge=0, le=20000)] = 0.0
    """The λ of a Debye solvent to add."""
    solvent_time_fs: Annotated[float, Field(ge=5, le=1e6)] = 150.0
    """That solvent's correlation time."""


class SampleSettings(DensitySettings, Computing):
    """What a simulation needs besides J(ω) and the delays."""

    gap_cm1: Annotated[float, Field(gt=0, le=2e5)] | None = None
    """The mean vertical gap. An energy-gap trajectory gives its own."""
    temperature_k: Temperature = 300.0
    """In K."""
    kind: KindName = "absorptive"
    """The other two are complex."""
    window_cm1: Span | None = None
    """The range LO:HI of both axes. By default it holds the whole spectrum."""
    points: Annotated[int, Field(ge=8, le=2048)] = 96
    """Along each axis."""
    noise_percent: Annotated[float, Field(ge=0, le=100)] = 0.0
    """White noise, as a share of the peak."""


class SimulateSettings(SampleSettings):
    t2: Delays
    """The waiting times in fs."""


class Simulator(SampleSettings):
    """An instrument that is simulated, for rehearsing a campaign."""

    density: Location
    """A J table, Huang-Rhys table or energy-gap trajectory. The fit never sees it."""


class FitSettings(Computing):
    temperature_k: Temperature | None = None
    """In K, if the file does not give it. A wrong one scales the solvent's λ."""
    method: Annotated[Literal["committee", "paper"], AnyCase] = "committee"
    """Ours, or the published protocol."""
    members: Annotated[int, Field(ge=2, le=1024)] | None = None
    """The size of the committee: 32, or 10 for the paper's method."""
    model: Annotated[Literal["auto", "ideal", "lab"], AnyCase] = "auto"
    """Whether to fit phase, excited-state absorption, decay and drift. auto does if data ask."""
    probe_power: Annotated[float, Field(ge=0, le=1)] | None = None
    """The power of the laser's intensity along ω₃. Fitted unless given."""
    paper_domain: Annotated[Literal["w1", "t1"], AnyCase] = "w1"
    """The excitation axis on which the paper's method takes its loss."""

    @property
    def committee_size(self) -> int:
        return self.members or (10 if self.method == "paper" else 32)


class ChoiceSettings(Settings):
    candidates: Delays | None = None
    """The delays to choose from, in fs."""
    range_fs: Span | None = None
    """The instrument's range LO:HI, if there are no candidates. By default up to 1 ps."""
    overlap_fs: Annotated[float, Field(ge=0)] | None = None
    """The end of pulse overlap, before which nothing is proposed: 50 unless told."""
    rule: Annotated[Literal["error", "brightest", "even", "random"], AnyCase] | None = None
    """How to choose: by expected error or, for the paper's method, at the brightest pixel."""
    tolerance: Positive | None = None
    """The expected error in percent that counts as converged, and at which a loop stops early."""


class SuggestSettings(ChoiceSettings, Computing):
    count: Annotated[int, Field(ge=1, le=40)] = 1
    """How many delays to propose at once."""


class PredictSettings(Computing):
    t2: Delays
    """The waiting times in fs."""


class CurveSettings(Settings):
    spectrum_unit: str | None = None
    """Of the first column of two-column spectra whose header does not say."""
    sample: str | None = None
    """The sample to take from a file that holds several."""
    absorption_range_cm1: Span | None = None
    """The part LO:HI of the absorption spectrum to fit. By default, the lowest strong band."""


class TwoDSettings(FitSettings, ChoiceSettings, CurveSettings, DensitySettings):
    data: Location | None = None
    """A 2D file, or a folder of text matrices."""
    t2: Delays | None = None
    """The delays of it to fit, in fs. By default all."""
    replay: Location | None = None
    """A recorded scan, of which a delay is revealed only when the loop asks for it."""
    inbox: Location | None = None
    """A folder into which acquisition software saves each new spectrum."""
    settle_seconds: Annotated[float, Field(ge=0, le=600)] = 1.0
    """How long a file in the inbox must stay unchanged to count as whole."""
    simulator: Simulator | None = None
    instrument: Location | None = None
    """A Python file whose measure(t2_fs) takes a spectrum."""
    exclude: Annotated[tuple[str, ...], BeforeValidator(listed)] = ()
    """The names of files whose spectra are left out. Nothing is deleted."""
    start: Delays = (200.0,)
    """The delays that the loop measures first, in fs."""
    budget: Annotated[int, Field(ge=1, le=200)] = 5
    """All the delays that the loop may measure, the start included."""
    absorption: Location | None = None
    """A linear absorption spectrum, fitted jointly."""
    fluorescence: Location | None = None
    """A fluorescence spectrum, fitted jointly."""
    pump_probe: Location | None = None
    """Pump-probe spectra, fitted jointly."""
    laser: Location | None = None
    """The laser's spectrum."""
    probe_laser: Location | None = None
    """The probe's spectrum, where it differs from the pump's."""
    prior: Location | None = None
    """A J table, Huang-Rhys table or energy-gap trajectory for the prior to resemble."""
    mapping: ScanMapping = ScanMapping()

    @property
    def is_loop(self) -> bool:
        return any(getattr(self, name) for name in INSTRUMENTS)

    @model_validator(mode="after")
    def _one_instrument(self) -> Self:
        if len(given := [name for name in INSTRUMENTS if getattr(self, name)]) > 1:
            raise ValueError(f"{' and '.join(given)} would each take the measurements; keep one")
        return self


class Uncertain(Record):
    value: float
    std: float

    def __str__(self) -> str:
        decimals = min(6, max(0, 1 - math.floor(math.log10(self.std or 1))))
        return f"{self.value:.{decimals}f} ± {self.std:.{decimals}f}"


class Verdict(Record):
    """How well the model describes the data."""

    reaches_noise: bool
    model: Literal["ideal", "lab", "paper"]
    reduced_chi2: float
    misfit_percent: dict[str, float]  # the residual beyond noise over the signal, for each term
    largest_residual_percent: dict[str, float] = {}  # of the peak, for each linear spectrum
    t2_fs: list[float] = []
    drift: list[float] = []
    noise_percent: float | None = None  # of the peak, in one pixel
    noise_variance: float = 0.0  # that the fit assumed for one pixel, over the peak squared
    masked_pixels: int = 0
    worst_place: str | None = None
    correlation_time_fs: Uncertain | None = None  # of infrared data
    too_sharp: bool = False  # the response outlives the longest time grid

    @property
    def sentence(self) -> str:
        if self.reaches_noise:
            return "The fit reaches the noise."
        misses = (
            f"{name} data by {size:.1f}%" for name, size in self.misfit_percent.items() if size
        )
        where = f", most at {self.worst_place}" if self.worst_place else ""
        widened = "" if self.model == "paper" else " Its bands are widened."
        widened += " Its lines are too sharp for so wide a window; crop it." * self.too_sharp
        missed = " and the ".join(misses)
        return f"The fit does not reach the noise: it misses the {missed}{where}.{widened}"


class Mode(Record):
    frequency_cm1: Uncertain
    huang_rhys: Uncertain
    reorganisation_energy_cm1: Uncertain


class Suggestion(Record):
    t2_fs: list[float]
    converged: bool
    advice: str
    rule: str
    expected_error_percent: float  # the committee's spread, averaged over the curve
    expected_error_after_percent: float | None
    long_delay_fs: float | None  # one that would tell slow solvation from static disorder
    curve_t2_fs: list[float]
    disagreement_percent: list[float]


class NextDelay(Record):
    """What `next_t2.json` holds."""

    t2_fs: float | None
    stop: bool
    converged: bool
    fitted_t2_fs: list[float]
    advice: str
    refused: dict[str, str]  # the files of the inbox that were left out, and why

    @property
    def sentence(self) -> str:
        if self.t2_fs is None:
            order = "Stop."
        elif self.stop:
            order = f"Stop or, to go on all the same, measure t₂ = {self.t2_fs:g} fs."
        else:
            order = f"Measure t₂ = {self.t2_fs:g} fs."
        left_out = f" Left out of the inbox: {', '.join(self.refused)}." if self.refused else ""
        return f"{order} {self.advice}{left_out}"


class FitResult(Record):
    reorganisation_energy_cm1: float
    reorganisation_energy_std_cm1: float
    reorganisation_energy_interval_cm1: tuple[float, float]
    mean_gap_cm1: float
    mean_gap_std_cm1: float
    reduced_chi2: float
    t2_fs: list[float]
    temperature_k: float
    fit_seconds: float
    reaches_noise: bool
    verdict: str
    model: str
    noise_percent: float | None
    masked_pixels: int
    largest_residual_percent: dict[str, float]
    quantities: dict[str, Uncertain]
    modes: list[Mode]
    next: Suggestion | None = None
    next_step: NextDelay | None = None
    report: str | None = None

    @property
    def reorganisation_energy(self) -> Uncertain:
        """In cm⁻¹."""
        return Uncertain(
            value=self.reorganisation_energy_cm1, std=self.reorganisation_energy_std_cm1
        )

    def rows(self) -> list[list[str]]:
        """The results as names and text, for the terminal and the report."""
        total, (low, high) = self.reorganisation_energy, self.reorganisation_energy_interval_cm1
        rows = [
            ["delays fitted (fs)", ", ".join(f"{delay:g}" for delay in self.t2_fs) or "none"],
            ["temperature", f"{self.temperature_k:g} K ({self.temperature_k - 273.15:.0f} °C)"],
            ["reorganisation energy λ (cm⁻¹)", f"{total}; 90% interval {low:.4g} to {high:.4g}"],
            ["mean gap (cm⁻¹)", str(Uncertain(value=self.mean_gap_cm1, std=self.mean_gap_std_cm1))],
            ["reduced χ²", f"{self.reduced_chi2:.3g} ({self.model} model)"],
        ]
        if self.noise_percent is not None:
            rows.append(["noise (% of the peak)", f"{self.noise_percent:.2g}"])
        if self.masked_pixels:
            rows.append(["masked pixels", str(self.masked_pixels)])
        for name, size in self.largest_residual_percent.items():
            rows.append([f"largest residual of {name} (%)", f"{size:.2g}"])
        return rows + [[_in_words(name), str(value)] for name, value in self.quantities.items()]


def _in_words(name: str) -> str:
    """`lambda_modes_cm1` as `λ modes (cm⁻¹)`."""
    units = {"_cm1": "cm⁻¹", "_fs2": "fs²", "_fs": "fs", "_rad": "rad", "_per_ps": "1/ps"}
    for suffix, unit in units.items():
        if name.endswith(suffix):
            name = f"{name.removesuffix(suffix)} ({unit})"
    return name.replace("_", " ").replace("lambda", "λ").replace("esa ", "ESA ")


class Phase(Record):
    t2_fs: float
    phase_rad: float
    delay_fs: float
    chirp_fs2: float
    misfit_percent: float


class Measurement(Record):
    t2_fs: float
    file: str
    source: str
    used: bool = True


class Decision(Record):
    fitted_t2_fs: list[float]
    reorganisation_energy_cm1: float
    suggestion: Suggestion
    grounds: str = ""  # a digest of all that it depends on


class Arrival(Record):
    """A file in the inbox, and what became of it."""

    name: str
    stamp: tuple[int, int]
    outcome: Literal["taken", "duplicate", "waiting", "refused", "excluded", "companion"]
    cause: str = ""
    gave: list[Measurement] = []


class TwoDHistory(Record):
    measurements: list[Measurement] = []
    excluded: list[Measurement] = []
    arrivals: list[Arrival] = []
    inbox_reading: str = ""  # a digest of the settings that the arrivals were read with
    temperature_k: float = 0.0  # from the settings or the file
    pending_t2_fs: list[float] = []
    offered_t2_fs: list[float] | None = None  # by the instrument
    decisions: list[Decision] = []
