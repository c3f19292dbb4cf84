"""What a patched router calls with its logits."""

import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from moegen._errors import InputError
from moegen._patch.adapters import Pair
from moegen._patch.passes import Replays, checked_in_graph, note_pass
from moegen._router import Router
from moegen._text import counted

FLOATS = (torch.float32, torch.bfloat16, torch.float16)

Routers = dict[tuple[torch.dtype, torch.dtype], Router]


def in_dtypes(spec: dict[str, Any], logits: torch.dtype, weights: torch.dtype) -> dict[str, Any]:
    spec = {**spec, "logits_dtype": logits, "weights_dtype": weights, "ids_dtype": torch.int64}
    if _drops(spec) and spec["sum_floor"] == torch.finfo(torch.float32).eps:
        spec["sum_floor"] = torch.finfo(weights).eps  # NLLB's floor follows the model's dtype.
    return spec


def _drops(spec: dict[str, Any]) -> bool:
    return bool(spec.get("drop", "none") != "none")


def _in_every_dtype(spec: dict[str, Any]) -> Routers:
    # Autocast, or a later `model.to`, can change the dtypes. Only the routers that are called get compiled.
    # Under PDL a later kernel could start, in the memory of the freed logits, while the router still reads them.
    # A dropped slot that was part of the sum has a gradient, which needs its id.
    spec = {**spec, "pdl": False, "logical_ids": _drops(spec) and spec["renormalize"] and not spec["renormalize_kept"]}
    return {dtypes: Router(**in_dtypes(spec, *dtypes)) for dtypes in itertools.product(FLOATS, FLOATS)}


class SpecRoute:
    def __init__(self, spec: dict[str, Any]) -> None:
        self._spec = spec
        self.experts: int = spec["experts"]
        self.top_k: int = spec["top_k"]
        self.drops = _drops(spec)
        # By the dtype of the ids that they replay, or by the capacity that they have in place of the spec's.
        self._routers: dict[torch.dtype | int | None, Routers] = {None: _in_every_dtype(spec)}
        self._replays = Replays()
        # While there is a recording, `record` adds each call's ids to `recorded`.
        self.record: Callable[[SpecRoute, Tensor], None] | None = None
        self.recorded: list[Tensor] = []

    def __getstate__(self) -> dict[str, Any]:
        """No patch could end a copy's replay or recording."""
        return vars(self) | {"_replays": Replays(), "record": None, "recorded": []}

    @property
    def only_routes(self) -> bool:
        """Whether nothing would be lost if the model's own router ran instead."""
        has_load = self._spec.get("deck") or self._spec.get("count_logical")
        return not (self._replays.current.tensors or self.record or has_load)

    def _with_capacity(self, capacity: int) -> Routers:
        if capacity not in self._routers:
            self._routers[capacity] = _in_every_dtype(
                {**self._spec, "expert_capacity": capacity, "capacity_fraction": 0}
            )
        return self._routers[capacity]

    def replay(self, ids: Tensor | None, mask: Tensor | None = None) -> None:
        """A hash layer goes on as it is, since its tokens decide its ids."""
        if ids is None or self._spec.get("select") == "table":
            self._replays.change({})
            return
        if ids.dtype not in self._routers:
            self._routers[ids.dtype] = _in_every_dtype({**self._spec, "select": "replay", "replay_dtype": ids.dtype})
        self._replays.change({"replay_ids": ids} if mask is None else {"replay_ids": ids, "replay_mask": mask})

    def __call__(self, logits: Tensor, dtype: torch.dtype, **tensors: Any) -> Pair:
        replay = self._replays.of_this_pass()
        ids = replay.tensors.get("replay_ids")
        routers = self._routers[None if ids is None else ids.dtype]
        if "expert_capacity" in tensors:
            routers = self._with_capacity(tensors.pop("expert_capacity"))
        if (logits.dtype, dtype) not in routers:
            raise InputError(f"a patched model must run in float32, bfloat16 or float16, not {dtype}")
        if ids is not None and ids.shape[0] != logits.shape[0]:
            raise InputError(
                f"the replayed ids are for {counted(ids.shape[0], 'token')}, and this pass has {logits.shape[0]}"
            )
        for name, tensor in replay.tensors.items():
            tensors[name] = tensor.to(logits.device)
        routing = routers[logits.dtype, dtype](logits, **tensors)
        note_pass(replay, routing.weights)
        if self.record is not None:
            self.record(self, routing.ids[:, : self.top_k])
        routed = checked_in_graph(replay, routing.ids)
        # An id of -1 has the weight 0. transformers' grouped experts would let it shift other tokens' rows.
        return routing.weights, routed if ids is None else routed.clamp(min=0)
