"""Single XAS steps. None imports Prefect. Each `settings` holds names from docs/settings.md."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from specloop.core.common.store import refuse_to_overwrite
from specloop.core.common.tables import write_csv
from specloop.core.xas.campaign import XasCampaign
from specloop.core.xas.comparison import for_experiment
from specloop.core.xas.frames import Frames
from specloop.core.xas.readers import read_trajectories
from specloop.core.xas.spectra import Spectra
from specloop.schemas.errors import InputError
from specloop.schemas.xas import ComparisonSettings, XasPredictSettings


def predict(
    folder: Path, trajectories: Sequence[Path], out: Path, settings: Mapping[str, Any]
) -> Spectra:
    """Write the spectra of any trajectories of the campaign's molecule. Nothing is computed."""
    chosen = XasPredictSettings.parse(settings)
    campaign = XasCampaign(folder, {"device": chosen.device})
    found = read_trajectories(trajectories, chosen)
    for one in found:
        if one.charge not in (None, campaign.settings.charge):
            raise InputError(
                f"{one.path}: has charge {one.charge}, but {folder} learned charge "
                f"{campaign.settings.charge}; run a new campaign for it"
            )
    refuse_to_overwrite(out, *(one.path for one in found))
    spectra = Spectra.of(campaign, Frames.of(found))
    spectra.dataset().save(out)
    return spectra


def export(folder: Path, out: Path, settings: Mapping[str, Any]) -> tuple[list[Path], list[str]]:
    """Write the map for comparison with experiment into the folder `out`, as HDF5 and CSV.

    Returns the files, and what a reader of them should know.
    """
    chosen = ComparisonSettings.parse(settings)
    campaign = XasCampaign(folder, {"device": chosen.device})
    name = "map-mock" if campaign.ground.reference.is_mock else "map"
    files = [out / f"{name}.h5", out / f"{name}.csv"]
    refuse_to_overwrite(files[0])
    dataset = for_experiment(campaign, chosen)
    dataset.save(files[0])
    write_csv(files[1], dataset.columns(("time", "energy")))
    notes = [dataset.attributes["caveats"]]
    if "ground" not in dataset.arrays:
        notes.append("No ground-state frame has been learned, so there is no difference map.")
    elif dataset.attributes["ground_outside_known_ground"] > 0.5:
        notes.append(
            "The ground-state geometries are unlike any reference, so the difference is rough: "
            "add a ground-state trajectory to the run, with weight 0 here."
        )
    return files, [note for note in notes if note]
