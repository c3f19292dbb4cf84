"""Which device a `device` argument means."""

from typing import TypeAlias

import torch

from moegen import _native
from moegen._errors import Error, InputError

Device: TypeAlias = torch.device | str | int | None


def parse(device: Device) -> torch.device:
    """Checks the kind of device, without touching CUDA. With no index, it stands for whichever GPU is current."""
    if device is None:
        return torch.device("cpu" if _native.cpu_allowed() else "cuda")
    try:
        parsed = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"device must be a CUDA device, not {device!r}") from error
    if parsed.type != "cuda" and not (parsed.type == "cpu" and _native.cpu_allowed()):
        raise InputError(f"device must be a CUDA device, not {parsed}")
    return parsed


def resolve(device: Device) -> torch.device:
    """As `parse`, but the GPU exists and has its index."""
    parsed = parse(device)
    if parsed.type != "cuda":
        return parsed
    if not torch.cuda.is_available():
        raise Error("torch sees no CUDA device. moe-gen needs an NVIDIA GPU, its driver, and a CUDA build of torch")
    if parsed.index is None:
        return torch.device("cuda", torch.cuda.current_device())
    if parsed.index >= torch.cuda.device_count():
        raise InputError(f"there is no device {parsed}; this process sees {torch.cuda.device_count()}")
    return parsed
