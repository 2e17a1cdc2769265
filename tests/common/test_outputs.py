import h5py
import numpy as np
import pytest
import scipy.io

from specloop.core.common import hdf5, outputs
from specloop.core.common.store import Half
from specloop.schemas.errors import InputError


def curve(height=1.0):
    return hdf5.Dataset().add("w", "w", [1.0, 2.0], "cm-1").add("J", "w", [height, 0], "cm-1")


def test_an_output_replaces_an_earlier_one_or_an_empty_file(tmp_path):
    (tmp_path / "a.h5").touch()
    for height in (1, 7):
        outputs.save(curve(height), tmp_path / "a.h5", tables={"J": ("w",)})
    assert hdf5.load(tmp_path / "a.h5")[0]["J"][0] == 7
    assert np.loadtxt(tmp_path / "J.csv", delimiter=",", skiprows=1)[0, 1] == 7


@pytest.mark.parametrize("name", ["spectra.h5", "xas/model.h5", "input.h5"])
def test_an_output_may_not_replace_an_input_or_the_record(tmp_path, name):
    with Half(tmp_path, "xas").writing():
        outputs.save(curve(), tmp_path / "input.h5")
    with pytest.raises(InputError, match="choose another name"):
        outputs.save(curve(), tmp_path / name, [tmp_path / "input.h5"])


def test_no_command_replaces_a_file_of_the_users(cli, refused, contents, scan_file, tmp_path):
    cli("2des", "fit", scan_file, "--t2", 200, "--out", tmp_path / "dye")
    (lab := tmp_path / "lab").mkdir()
    with h5py.File(lab / "raw.h5", "w") as file:
        file["signal"], file.attrs["format_version"] = np.eye(3), 1
    scipy.io.savemat(lab / "raw.mat", {"signal": np.eye(3)})
    (lab / "notes").write_text("mine")
    (lab / "pump_probe.csv").write_text("wavenumber (cm-1),200 fs\n20000,1\n")
    before = contents(lab)

    predict = ("2des", "predict", tmp_path / "dye", "--t2", 100, "--out")
    assert "did not write it" in refused(*predict, lab / "raw.h5")
    assert "did not write it" in refused(*predict, lab / "notes")
    assert "name it raw.h5" in refused(*predict, lab / "raw.mat")
    assert "name it new.h5" in refused(*predict, lab / "new.csv")
    assert "pump_probe.csv" in refused("2des", "export", tmp_path / "dye", "--t2", 0, "--out", lab)
    assert contents(lab) == before


def test_an_export_can_be_repeated_with_other_delays(cli, scan_file, tmp_path):
    cli("2des", "fit", scan_file, "--t2", 200, "--out", tmp_path)
    for delay in (100, 300):
        cli("2des", "export", tmp_path, "--t2", delay, "--out", tmp_path / "results")
    table = np.loadtxt(tmp_path / "results/pump_probe.csv", delimiter=",", skiprows=1)
    assert set(table[:, 0]) == {300}
