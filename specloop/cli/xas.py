"""`specloop xas …`"""

from argparse import SUPPRESS, Namespace
from pathlib import Path

from specloop.cli.options import Commands, Output, add_command, add_settings, given, table, wrote
from specloop.schemas.xas import ComparisonSettings, XasPredictSettings, XasResult, XasSettings


def add_commands(commands: Commands) -> None:
    example = "xas run runs/*.extxyz --element S --reference mock --out dithiane"
    parser = add_command(commands, "run", _run, example)
    parser.add_argument("trajectories", nargs="*", default=SUPPRESS, metavar="TRAJ")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    add_settings(parser, XasSettings, without=("trajectories",))

    parser = add_command(
        commands, "predict", _predict, "xas predict dithiane new.extxyz --out new.h5"
    )
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("trajectories", nargs="+", type=Path, metavar="TRAJ")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.h5")
    add_settings(parser, XasPredictSettings)

    example = "xas export dithiane --shift 8 --response 70 --out results"
    parser = add_command(commands, "export", _export, example)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--out", type=Path, required=True, metavar="FOLDER")
    add_settings(parser, ComparisonSettings)


def run_text(result: XasResult) -> str:
    files = f"Spectra: {result.spectra}\nReport: {result.report}"
    return f"{result.verdict}\n{table(result.rows())}\n{files}"


def _run(arguments: Namespace) -> Output:
    """Compute a few frames' spectra, and learn those of all the others."""
    from specloop.api.loops import run_xas

    result = run_xas(arguments.out, given(arguments, XasSettings))
    return Output(result.model_dump(mode="json"), run_text(result))


def _predict(arguments: Namespace) -> Output:
    """Predict the spectra of new trajectories, with no calculation."""
    from specloop.api.xas import predict

    settings = given(arguments, XasPredictSettings)
    spectra = predict(arguments.folder, arguments.trajectories, arguments.out, settings)
    frames, outside, files = (
        len(spectra.frames),
        int(spectra.is_outside.sum()),
        wrote(arguments.out),
    )
    data = {
        "frames": frames,
        "outside_known_ground": outside,
        "mock": bool(spectra.attributes["mock"]),
    }
    text = f"{outside} of {frames} frames are outside known ground. {spectra.attributes['caveats']}"
    return Output(data | files.data, f"{text.strip()}\n{files.text}")


def _export(arguments: Namespace) -> Output:
    """Write the time-resolved map as an experiment would see it, as CSV and HDF5."""
    from specloop.api.xas import export

    paths, notes = export(arguments.folder, arguments.out, given(arguments, ComparisonSettings))
    files = wrote(*paths)
    return Output(files.data | {"notes": notes}, "\n".join([*notes, files.text]))
