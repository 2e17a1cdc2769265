"""Single 2DES steps. None imports Prefect. `settings` are named as in a campaign file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from specloop.core.common.files import write_atomically
from specloop.core.common.store import Half, refuse_to_overwrite
from specloop.core.twodes import observables
from specloop.core.twodes.campaign import TwoDCampaign
from specloop.core.twodes.ingest import ingest
from specloop.core.twodes.inspection import Inspection
from specloop.core.twodes.phasing import phased
from specloop.core.twodes.readers.curves import read_pump_probe
from specloop.core.twodes.readers.scans import read_scan
from specloop.core.twodes.simulate import simulate_file
from specloop.schemas.twodes import (
    CurveSettings,
    FitResult,
    Phase,
    PredictSettings,
    ScanMapping,
    SimulateSettings,
    Suggestion,
    SuggestSettings,
)


def simulate(density: Path, out: Path, settings: Mapping[str, Any]) -> None:
    """Write the spectra of a J table, a Huang-Rhys table or an energy-gap trajectory."""
    refuse_to_overwrite(out, density)
    simulate_file(density, SimulateSettings.parse(settings)).dataset().save(out)


def fit(folder: Path, settings: Mapping[str, Any]) -> FitResult:
    """Take the files that `settings` name into the campaign, fit, and write its report."""
    # Delays picked from one file say nothing about the next.
    ingest(folder, {"t2": None, **settings} if "data" in settings else settings)
    with Half(folder, "2des").writing():
        return TwoDCampaign(folder).finish()


def predict(folder: Path, out: Path, settings: Mapping[str, Any]) -> None:
    """Write the spectra at the delays `t2`, with their standard deviation."""
    chosen = PredictSettings.parse(settings)
    campaign = TwoDCampaign(folder, {"device": chosen.device})
    refuse_to_overwrite(out, *campaign.input_files)
    with torch.inference_mode():
        campaign.committee.predict(chosen.t2).dataset().save(out)


def suggest(folder: Path, settings: Mapping[str, Any]) -> Suggestion:
    """The next delays to measure. The campaign is left as it is."""
    chosen = SuggestSettings.parse(settings)
    changes = chosen.model_dump(exclude_unset=True, exclude={"count"}) | {"device": chosen.device}
    if chosen.range_fs is not None:
        changes.setdefault("candidates", None)
    return TwoDCampaign(folder, changes).suggest(chosen.count)


def export(folder: Path, out: Path, settings: Mapping[str, Any]) -> list[Path]:
    """Write J(ω) and all that follows from it into the folder `out`, as HDF5 and CSV."""
    chosen = PredictSettings.parse({"t2": "0:1000:50", **settings})
    campaign = TwoDCampaign(folder, {"device": chosen.device})
    return observables.export(campaign.committee, chosen.t2, out, campaign.input_files)


def inspect(data: Path, mapping: Mapping[str, Any], out: Path) -> tuple[Inspection, list[Path]]:
    """Read a 2D file, and write a drawing of it and a mapping into the folder `out`.

    A mapping that is there already may have been edited, so another name is taken.
    """
    found = Inspection.of(data, ScanMapping.parse(mapping))
    text, number = found.mapping_text().encode(), 1
    path = out / f"{data.resolve().stem}.mapping.toml"
    while path.exists() and path.read_bytes() != text:
        number += 1
        path = out / f"{data.resolve().stem}.mapping-{number}.toml"
    drawing = out / f"{data.resolve().stem}.inspect.html"
    write_atomically(path, text)
    write_atomically(drawing, found.drawing().encode())
    return found, [path, drawing]


def phase(
    data: Path, pump_probe: Path, out: Path, mapping: Mapping[str, Any], settings: Mapping[str, Any]
) -> list[Phase]:
    """Write complex spectra as real absorptive ones, phased against pump-probe spectra."""
    refuse_to_overwrite(out, data, pump_probe)
    scan = read_scan(data, ScanMapping.parse(mapping))
    scan, phases = phased(scan, read_pump_probe(pump_probe, CurveSettings.parse(settings)))
    scan.dataset().save(out)
    return phases
