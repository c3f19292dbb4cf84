"""A constant table that stands in for small tensors which would each cost a launch."""

import torch

from moegen._engines import kernels

COUNTING_LENGTH = 2**16 + 1

_counting: dict[torch.device, torch.Tensor] = {}


def counting(device: torch.device) -> torch.Tensor | None:
    """0, 1, 2 and so on, in i32. None if it is first needed inside a capture, which would not fill it."""
    if device not in _counting:
        if kernels.is_capturing(device):
            return None
        # Copied from the host, which waits, so that every stream may read it.
        _counting[device] = torch.arange(COUNTING_LENGTH, dtype=torch.int32, device="cpu").to(device)
    return _counting[device]
