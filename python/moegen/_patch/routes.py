"""What a patched router calls with its logits."""

import itertools
from typing import Any

import torch
from torch import Tensor

from moegen._errors import InputError
from moegen._patch.adapters import Pair
from moegen._router import Router

FLOATS = (torch.float32, torch.bfloat16, torch.float16)


class SpecRoute:
    def __init__(self, spec: dict[str, Any]) -> None:
        # Autocast, or a later `model.to`, can change the dtypes. Only the routers that are called get compiled.
        # Under PDL a later kernel could start, in the memory of the freed logits, while the router still reads them.
        spec = {**spec, "pdl": False}
        self._routers = {
            (logits, weights): Router(
                **{**spec, "logits_dtype": logits, "weights_dtype": weights, "ids_dtype": torch.int64}
            )
            for logits, weights in itertools.product(FLOATS, repeat=2)
        }

    def __call__(self, logits: Tensor, dtype: torch.dtype, **tensors: Any) -> Pair:
        if (logits.dtype, dtype) not in self._routers:
            raise InputError(f"a patched model must run in float32, bfloat16 or float16, not {dtype}")
        routing = self._routers[logits.dtype, dtype](logits, **tensors)
        return routing.weights, routing.ids
