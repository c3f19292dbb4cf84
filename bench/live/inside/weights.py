"""Dummy weights under which a model routes as a trained one might. The engines' own are so small that experts tie."""

import math
import zlib
from typing import Any

import torch

# An fp8 weight is stored this much larger, which keeps it clear of the subnormals, and its scale undoes that.
_FP8_GAIN = 128
_ELEMENTS_AT_ONCE = 1 << 26


def _deviation(name: str, tensor: torch.Tensor) -> float:
    if "bias" in name:
        return 0.01
    if "embed" in name:
        return 1.0
    # Attention averages over tokens. At full strength it would make them alike, and they would share few experts.
    return (0.25 if "o_proj" in name else 1.0) / math.sqrt(tensor.shape[-1])


def randomise(model: Any) -> None:
    """A tensor's values depend only on its name and shape, so every server of a model has the same weights."""
    for name, parameter in model.named_parameters():
        tensor = parameter.data
        if not tensor.is_floating_point():
            continue
        if "weight_scale" in name:
            tensor.fill_(1 / _FP8_GAIN)
        elif tensor.dim() == 0:
            continue  # The KV cache's scales, whose first value tells the engine that the checkpoint has none.
        elif tensor.dim() == 1 and "bias" not in name:
            tensor.fill_(1)
        else:
            generator = torch.Generator(tensor.device)
            generator.manual_seed(zlib.crc32(name.encode()))
            deviation = _deviation(name, tensor) * (_FP8_GAIN if tensor.element_size() == 1 else 1)
            for piece in tensor.chunk(1 + tensor.numel() // _ELEMENTS_AT_ONCE):
                drawn = torch.randn(piece.shape, generator=generator, device=piece.device, dtype=torch.float32)
                piece.copy_(drawn.mul_(deviation).clamp_(-448, 448))
