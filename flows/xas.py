"""XAS: choose frames → reference spectra → retrain the ensemble → converged? → …"""

from pathlib import Path

from prefect import flow
from prefect.futures import PrefectFuture, as_completed
from prefect.task_runners import ThreadPoolTaskRunner

from specloop.core.common.store import Half
from specloop.core.xas.references import Job, Reference, load_reference
from specloop.core.xas.results import Result
from specloop.schemas.xas import XasResult, XasSettings
from specloop.tasks.xas import choose_frames, compute_reference, report_xas, retrain_and_check


@flow(name="specloop-xas", persist_result=False)
def xas_loop(folder: Path) -> XasResult:
    """Carry on the XAS half of a campaign, until it converges or has a reason to stop."""
    half, new_calls = Half(folder, "xas"), 0
    reference = load_reference(half.settings(XasSettings))
    with half.writing():
        while isinstance(decision := choose_frames(folder), list):
            _compute(folder, reference, decision)
            retrain_and_check(folder)
            new_calls += len(decision)
        return report_xas(folder, decision, new_calls)


def _compute(folder: Path, reference: Reference, jobs: list[Job]) -> None:
    """Side by side. Each result is saved as it arrives, even if another job raises."""
    runner: ThreadPoolTaskRunner[Result] = ThreadPoolTaskRunner(max_workers=reference.side_by_side)
    with runner:
        futures: list[PrefectFuture[Result]] = [
            runner.submit(compute_reference, {"reference": reference, "job": job}) for job in jobs
        ]
        errors = []
        for future in as_completed(futures):
            try:
                future.result().save(folder)
            except Exception as error:
                errors.append(error)
    if errors:
        raise errors[0]
