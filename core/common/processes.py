"""External programs, each in a process group of its own that ends when it should."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_running: set[subprocess.Popen[bytes]] = set()


class InterruptedProgramError(Exception):
    """The program was ended by `end_all`, so its output says nothing about its input."""


def run(
    command: Sequence[str],
    output: Path,
    seconds: float,
    environment: Mapping[str, str] | None = None,
) -> bool:
    """Run in the folder of `output`, which takes all that it prints. False if time ran out."""
    with output.open("wb") as file:
        process = subprocess.Popen(
            command,
            cwd=output.parent,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=subprocess.STDOUT,
            env=os.environ | dict(environment or {}),
            start_new_session=True,
        )
    _running.add(process)
    try:
        process.wait(seconds)
        if process not in _running:
            raise InterruptedProgramError
        return True
    except subprocess.TimeoutExpired:
        return False
    finally:
        _end(process)


def end_all() -> None:
    """End every program that this process started. Ctrl-C does not reach their groups."""
    for process in list(_running):
        _end(process)


def _end(process: subprocess.Popen[bytes]) -> None:
    _running.discard(process)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL) if hasattr(os, "killpg") else process.kill()
    process.wait()
