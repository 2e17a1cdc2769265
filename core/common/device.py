"""Where tensors live."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from specloop.schemas.errors import InputError


@contextmanager
def one_thread() -> Iterator[None]:
    """For many steps on small tensors, which lose more to waking threads than they gain."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def choose_device(name: str) -> torch.device:
    """`auto` takes CUDA where it is there."""
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("device: no CUDA device is available to PyTorch; use --device cpu or auto")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")
