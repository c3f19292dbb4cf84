"""Reading and changing tensors that captured graphs use."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch

from moegen._errors import InputError


@contextmanager
def at_rest(devices: Iterable[torch.device]) -> Iterator[None]:
    """Waits for the devices before and after, since any of their streams may use the tensors."""
    gpus = {device for device in devices if device.type == "cuda"}
    if gpus and torch.cuda.is_current_stream_capturing():
        raise InputError("loads cannot be made, set or read during a CUDA graph capture")
    for gpu in gpus:
        torch.cuda.synchronize(gpu)
    # Inference tensors could not be changed outside that mode.
    with torch.inference_mode(False):
        yield
    for gpu in gpus:
        torch.cuda.synchronize(gpu)
