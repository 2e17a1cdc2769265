"""Commands that span both loops."""

from argparse import Namespace
from pathlib import Path

from specloop.cli import twodes, xas
from specloop.cli.options import Commands, Output, add_command, add_settings, given
from specloop.schemas.base import Computing


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "demo", _demo, "demo --out specloop-demo")
    parser.add_argument("--out", type=Path, default=Path("specloop-demo"), metavar="DIR")
    add_settings(parser, Computing)

    parser = add_command(commands, "run", _run, "run campaign.toml")
    parser.add_argument("file", type=Path, metavar="CAMPAIGN.toml")
    add_settings(parser, Computing)


def _demo(arguments: Namespace) -> Output:
    """Run both loops on a simulated dye and a few dithiane trajectories."""
    from specloop.api.demo import demo

    result = demo(arguments.out, given(arguments, Computing))
    fit, run = result.twodes, result.xas
    assert fit is not None and run is not None
    return Output(
        result.model_dump(mode="json"),
        f"2DES (simulated dye): {len(fit.t2_fs)} of 31 delays predict the whole scan to "
        f"{result.true_2des_error_percent:.1f}%.\n"
        f"  λ = {fit.reorganisation_energy_cm1:.0f} ± {fit.reorganisation_energy_std_cm1:.0f} "
        f"cm⁻¹; the true value is {result.true_reorganisation_energy_cm1:.0f}.\n"
        f"XAS (dithiane): {run.reference_calls} calculations for {run.frames} frames.\n"
        f"  {run.verdict}\n"
        f"  The true error per frame is {result.true_xas_error_percent:.1f}%.\n"
        f"Report: {run.report}",
    )


def _run(arguments: Namespace) -> Output:
    """Run either loop or both, as a campaign file describes them."""
    from specloop.api.loops import run

    result = run(arguments.file, given(arguments, Computing))
    parts = [twodes.fit_text(result.twodes)] if result.twodes else []
    parts += [xas.run_text(result.xas)] if result.xas else []
    return Output(result.model_dump(mode="json"), "\n\n".join(parts))
