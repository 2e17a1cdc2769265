"""Where tensors live."""

import torch

from specloop.schemas.errors import InputError


def choose_device(name: str) -> torch.device:
    """`auto` takes CUDA where it is there."""
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("device: no CUDA device is available to PyTorch; use --device cpu or auto")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")
