import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from specloop.cli import build_parser
from specloop.core.common.campaign_file import read_campaign_file
from specloop.schemas.base import parse_times

ROOT = Path(__file__).parents[2]


def modules_after(*words):
    script = f"""
import contextlib, sys
from specloop.cli import main
with contextlib.suppress(SystemExit):
    main({list(map(str, words))!r})
print(*sys.modules)
"""
    return subprocess.check_output([sys.executable, "-c", script], text=True).split()


def test_help_imports_neither_torch_nor_prefect():
    assert not {"torch", "prefect"} & set(modules_after("2des", "fit", "--help"))


def test_a_single_step_does_not_import_prefect(scan_file, tmp_path):
    modules = modules_after("2des", "fit", scan_file, "--t2", 200, "--out", tmp_path)
    assert (tmp_path / "report.html").exists()
    assert "prefect" not in modules


@given(start=st.integers(0, 500), steps=st.integers(0, 50), step=st.sampled_from([0.1, 6.67, 20]))
def test_a_range_of_times_includes_its_stop(start, steps, step):
    stop = round(start + steps * step, 6)
    times = parse_times(f"{start}:{stop}:{step}")
    assert len(times) == steps + 1
    assert times[-1] == pytest.approx(stop)


@pytest.mark.parametrize("times", ["soon", "0:600", "600:0:20", "0:1e9:1", "-5", "nan"])
def test_a_bad_list_of_times_is_refused(refused, tmp_path, times):
    assert "t2" in refused("2des", "predict", tmp_path, f"--t2={times}", "--out", tmp_path / "a.h5")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[2des]\nbudjet = 3", "the nearest is 'budget'"),
        ("[2des]\nbudget = 0", "2des.budget"),
        ('[2des]\ndata = "C:\\Users\\scan.h5"', "single quotes"),
        ("out = 'a'", "nothing to run"),
        ("[xas]\nelement = 'S'", "xas.trajectories"),
    ],
)
def test_a_fault_in_a_campaign_file_is_named(refused, tmp_path, text, cause):
    (tmp_path / "a.toml").write_text(text)
    line = refused("run", tmp_path / "a.toml")
    assert cause in line
    assert "a.toml" in line


def test_a_campaign_file_may_be_typed_loosely(tmp_path):
    (tmp_path / "a.toml").write_bytes(
        b"\xef\xbb\xbf[2DES]\r\nData = 'x.h5'\r\nMethod = 'Paper'\r\n"
    )
    found = read_campaign_file(tmp_path / "a.toml")
    assert (found.out, found.twodes.data) == (tmp_path / "a", tmp_path / "x.h5")
    assert found.twodes.method == "paper"


@pytest.mark.skipif(torch.cuda.is_available(), reason="CUDA is here")
def test_missing_cuda_is_a_clear_error(refused, scan_file, tmp_path):
    assert "CUDA" in refused("2des", "fit", scan_file, "--device", "cuda", "--out", tmp_path)


def test_every_command_in_the_docs_parses():
    text = "\n".join(path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    text = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    commands = re.findall(r"^specloop (.*?)(?: +#.*)?$", text.replace("\\\n", ""), re.MULTILINE)
    assert len(commands) > 15
    for command in commands:
        assert callable(build_parser().parse_args(command.split()).run)


def test_the_examples_in_the_docs_run(scan_file, tmp_path, monkeypatch):
    text = (ROOT / "docs" / "campaigns.md").read_text()
    monkeypatch.chdir(tmp_path)
    Path("scan.h5").write_bytes(scan_file.read_bytes())
    Path("a.toml").write_text(re.search(r"```toml\n(.*?)```", text, re.DOTALL)[1])
    assert read_campaign_file(Path("a.toml")).twodes.mapping.order == ("w3", "w1", "t2")
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], names := {})
    assert names["result"].t2_fs == [80, 200]
