"""What a patched router calls with its logits."""

import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from moegen._errors import InputError
from moegen._patch.adapters import Pair
from moegen._router import Router

FLOATS = (torch.float32, torch.bfloat16, torch.float16)

Routers = dict[tuple[torch.dtype, torch.dtype], Router]


def _in_every_dtype(spec: dict[str, Any]) -> Routers:
    # Autocast, or a later `model.to`, can change the dtypes. Only the routers that are called get compiled.
    # Under PDL a later kernel could start, in the memory of the freed logits, while the router still reads them.
    spec = {**spec, "pdl": False, "ids_dtype": torch.int64}
    return {
        (logits, weights): Router(**{**spec, "logits_dtype": logits, "weights_dtype": weights})
        for logits, weights in itertools.product(FLOATS, repeat=2)
    }


def is_recomputing() -> bool:
    """Whether activation checkpointing is running a pass again, inside `backward()`."""
    return not torch.compiler.is_compiling() and bool(torch._C._current_graph_task_id() != -1)


class SpecRoute:
    def __init__(self, spec: dict[str, Any]) -> None:
        self._spec = spec
        self.experts: int = spec["experts"]
        self.top_k: int = spec["top_k"]
        # By the dtype of the ids that they replay.
        self._routers: dict[torch.dtype | None, Routers] = {None: _in_every_dtype(spec)}
        self._replayed: dict[str, Tensor] = {}
        # While there is a recording, `record` adds each call's ids to `recorded`.
        self.record: Callable[[SpecRoute, Tensor], None] | None = None
        self.recorded: list[Tensor] = []

    def __getstate__(self) -> dict[str, Any]:
        """No patch could end a copy's replay or recording."""
        return vars(self) | {"_replayed": {}, "record": None, "recorded": []}

    def replay(self, ids: Tensor | None, mask: Tensor | None = None) -> None:
        """A hash layer goes on as it is, since its tokens decide its ids."""
        if ids is None or self._spec.get("select") == "table":
            self._replayed = {}
            return
        if ids.dtype not in self._routers:
            self._routers[ids.dtype] = _in_every_dtype({**self._spec, "select": "replay", "replay_dtype": ids.dtype})
        self._replayed = {"replay_ids": ids} if mask is None else {"replay_ids": ids, "replay_mask": mask}

    def __call__(self, logits: Tensor, dtype: torch.dtype, **tensors: Any) -> Pair:
        ids = self._replayed.get("replay_ids")
        routers = self._routers[None if ids is None else ids.dtype]
        if (logits.dtype, dtype) not in routers:
            raise InputError(f"a patched model must run in float32, bfloat16 or float16, not {dtype}")
        if ids is not None and ids.shape[0] != logits.shape[0]:
            raise InputError(f"the replayed ids are for {ids.shape[0]} tokens, and this pass has {logits.shape[0]}")
        for name, tensor in self._replayed.items():
            tensors[name] = tensor.to(logits.device)
        routing = routers[logits.dtype, dtype](logits, **tensors)
        if self.record is not None:
            self.record(self, routing.ids)
        # An id of -1 has the weight 0. transformers' grouped experts would let it shift other tokens' rows.
        return routing.weights, routing.ids if ids is None else routing.ids.clamp(min=0)
