import json
import os
from pathlib import Path

import pytest
from hypothesis import settings

from specloop.cli import main
from specloop.core.twodes.dyes import made_up_dye
from specloop.core.twodes.parameters import ideal
from specloop.core.twodes.simulate import simulate_scan, with_noise

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def data():
    """Real files that belong to others. Tests that need them are skipped where they are absent."""
    folder = Path(os.environ.get("SPECLOOP_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the real data files are not here")
    return folder


@pytest.fixture(scope="session")
def dithiane():
    return sorted((ROOT / "specloop" / "data").glob("*.extxyz"))


@pytest.fixture(scope="session")
def dye():
    return made_up_dye(5)


@pytest.fixture(scope="session")
def truth(dye):
    return simulate_scan(dye.density, ideal(dye.gap_cm1), 300.0, list(range(0, 601, 40)))


@pytest.fixture(scope="session")
def noisy(truth):
    return with_noise(truth, 0.01, seed=1)


@pytest.fixture(scope="session")
def scan_file(noisy, tmp_path_factory):
    path = tmp_path_factory.mktemp("scan") / "dye.h5"
    noisy.dataset().save(path)
    return path


@pytest.fixture
def cli(capsys):
    """Runs a command that must succeed, and returns its JSON."""

    def run(*words):
        status = main([*map(str, words), "--json"])
        printed = capsys.readouterr()
        assert status == 0, printed.err
        return json.loads(printed.out)

    return run


@pytest.fixture
def refused(capsys):
    """Runs a command that must exit 2 with one line, and returns the line."""

    def run(*words):
        status = main(list(map(str, words)))
        lines = capsys.readouterr().err.splitlines()
        assert status == 2
        assert [line for line in lines if line.startswith("specloop:")] == lines[-1:]
        return lines[-1]

    return run


@pytest.fixture
def contents():
    """Every file of a folder with its bytes, to show that nothing changed."""
    return lambda folder: {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
