"""XAS: choose frames → reference spectra → retrain the ensemble → converged? → …"""

from pathlib import Path

from prefect import flow
from prefect.futures import PrefectFuture, as_completed
from prefect.task_runners import ThreadPoolTaskRunner

from specloop.core.common import processes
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
    """Side by side, saving each result as it arrives.

    No job waits in a queue, so none starts after an error or an interruption. After an error,
    those that are running may finish.
    """
    waiting, errors = jobs[::-1], list[BaseException]()
    running: list[PrefectFuture[Result]] = []
    runner: ThreadPoolTaskRunner[Result] = ThreadPoolTaskRunner(max_workers=reference.side_by_side)
    with runner:
        try:
            while running or (waiting and not errors):
                if waiting and not errors and len(running) < reference.side_by_side:
                    parameters = {"reference": reference, "job": waiting.pop()}
                    running.append(runner.submit(compute_reference, parameters))
                    continue
                running.remove(done := next(as_completed(running)))
                outcome = done.result(raise_on_failure=False)
                if isinstance(outcome, BaseException):
                    errors.append(outcome)
                else:
                    outcome.save(folder)
        finally:
            if running:
                processes.end_all()
    if errors:
        raise errors[0]
