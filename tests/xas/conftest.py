import sys
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms
from ase.io import write

from specloop.core.xas.campaign import XasCampaign
from specloop.core.xas.ingest import ingest
from specloop.core.xas.outcome import finish
from specloop.core.xas.results import Result


@pytest.fixture(scope="session")
def loop():
    """The XAS loop without Prefect. `rounds` ends it early, as a kill would."""

    def run(folder, rounds=None, **settings):
        ingest(folder, settings)
        new = 0
        while isinstance(decision := (campaign := XasCampaign(folder)).ask(), list):
            last = len(campaign.history.rounds) == rounds
            for job in decision[: len(decision) // 2 if last else None]:
                Result.of(campaign.ground.reference, job).save(folder)
                new += 1
            if last:
                return new
            campaign.tell()
        return finish(campaign, decision, new)

    return run


@pytest.fixture
def brief(monkeypatch):
    """Little training, for tests of bookkeeping."""
    for name in ("_STEPS_IN_POOL", "_STEPS_IN_TIME_ORDER", "_STEPS_AFRESH"):
        monkeypatch.setattr(f"specloop.core.xas.campaign.{name}", 20)


@pytest.fixture(scope="session")
def vibrating(tmp_path_factory):
    """Writes a bent H–X–H whose bonds swing. From `breaks_at` fs on, one hydrogen leaves."""

    def make(symbols="SH2", frames=40, phase=0.0, state="S0", breaks_at=np.inf):
        images = []
        for time in 2.0 * np.arange(frames):
            a, b = 1.34 + 0.15 * np.sin(np.array([0.31, 0.47]) * time + phase)
            b += min(2.0, 0.2 * max(0, time - breaks_at))
            positions = [[0, 0, 0], [a, 0, 0], [-0.1 * b, b, 0]]
            images.append(Atoms(symbols, positions, info={"time_fs": time, "state": state}))
        path = tmp_path_factory.mktemp("trajectory") / "run.extxyz"
        write(path, images)
        return path

    return make


@pytest.fixture
def orca(tmp_path):
    """A stand-in executable. Its behaviour is the word in the file `mode` beside it."""
    path = tmp_path / "bin" / "orca"
    path.parent.mkdir()
    source = Path(__file__).with_name("stand_in_orca.py").read_text()
    path.write_text(f"#!{sys.executable}\n{source}")
    path.chmod(0o755)
    return path
