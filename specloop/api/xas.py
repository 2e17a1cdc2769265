"""Single XAS steps. None imports Prefect. `settings` are named as in a campaign file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from specloop.core.common.store import Half, refuse_to_overwrite
from specloop.core.common.tables import write_csv
from specloop.core.xas import convergence, exchange
from specloop.core.xas.campaign import XasCampaign
from specloop.core.xas.comparison import for_experiment
from specloop.core.xas.frames import Frames
from specloop.core.xas.ingest import ingest
from specloop.core.xas.inspection import overview
from specloop.core.xas.outcome import finish
from specloop.core.xas.readers import read_trajectories
from specloop.core.xas.results import finished_keys
from specloop.core.xas.spectra import Spectra
from specloop.schemas.errors import InputError
from specloop.schemas.xas import (
    ComparisonSettings,
    Overview,
    ReadSettings,
    Waiting,
    XasPredictSettings,
    XasResult,
)


def inspect(trajectories: Sequence[Path], settings: Mapping[str, Any]) -> Overview:
    return overview(trajectories, ReadSettings.parse(settings))


def import_outputs(folder: Path, outputs: Sequence[Path], settings: Mapping[str, Any]) -> int:
    """Take finished ORCA outputs into a campaign as references. Returns how many were new."""
    ingest(folder, settings, computes_here=False)
    return exchange.import_outputs(XasCampaign(folder), outputs)


def dry_run(folder: Path, settings: Mapping[str, Any]) -> Waiting:
    """Write ORCA's next inputs into the campaign's `xas/inputs`, and run nothing."""
    ingest(folder, settings, computes_here=False)
    with Half(folder, "xas").writing():
        while (jobs := (campaign := XasCampaign(folder)).ask()) == []:
            campaign.tell()
        inputs = [] if isinstance(jobs, str) else jobs
        return _waiting(
            campaign, exchange.write_inputs(campaign, inputs, campaign.half / "inputs"), 0
        )


def batch(folder: Path, jobs: Path, settings: Mapping[str, Any]) -> Waiting | XasResult:
    """Take the ORCA outputs that have appeared in the folder `jobs`, and write the next inputs."""
    ingest(folder, settings, computes_here=False)
    with Half(folder, "xas").writing():
        next_step, taken = exchange.advance(folder, jobs)
        if isinstance(next_step, list):
            return _waiting(XasCampaign(folder), next_step, taken)
        return finish(XasCampaign(folder), next_step, taken)


def _waiting(campaign: XasCampaign, inputs: list[Path], taken: int) -> Waiting:
    found = convergence.estimate(campaign.current_history)
    return Waiting(
        inputs=[str(path) for path in inputs],
        frames=len(campaign.ground.frames),
        reference_calls=len(finished_keys(campaign.root)),
        new_reference_calls=taken,
        estimated_error_percent=found.percent if found else None,
    )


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
