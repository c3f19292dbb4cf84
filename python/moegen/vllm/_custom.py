"""Any spec as a custom_routing_function."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import torch

import moegen
from moegen._engines import kernels
from moegen._entry import plain_value


def _make(fields: str, experts: int, dtype: torch.dtype, top_k: int, renormalize: bool) -> moegen.Router:
    router = moegen.Router(
        experts=experts, logits_dtype=dtype, top_k=top_k, renormalize=renormalize, **json.loads(fields)
    )
    if router.outputs == ("weights", "ids"):
        return router
    # The other outputs are freed on return, so the next kernel must not start while they are being written.
    return moegen.Router(**{**json.loads(fields), **router.spec, "pdl": False})


def custom_routing_function(
    tensors: Mapping[str, torch.Tensor] | None = None, **fields: Any
) -> Callable[..., tuple[torch.Tensor, torch.Tensor]]:
    """A function that vLLM and SGLang take as a layer's custom_routing_function.

    `fields` are those of a spec, and `tensors` are the ones it reads, such as {"bias": ...}. Each call gives the
    number of experts, the logits' dtype, top_k and renormalize.
    """
    if taken := sorted(fields.keys() & {"experts", "logits_dtype", "top_k", "renormalize"}):
        raise moegen.InputError(f"{taken[0]} comes from each call, and cannot be given here")
    if fields.get("packed"):
        raise moegen.InputError("packed cannot be given here, since the engines take weights and ids")
    arguments = dict(tensors or {})
    # None stays in, so that Router sees every name and refuses a misspelt one.
    text = json.dumps({name: None if value is None else plain_value(name, value) for name, value in fields.items()})

    def route(
        hidden_states: torch.Tensor, gating_output: torch.Tensor, topk: int, renormalize: bool
    ) -> tuple[torch.Tensor, torch.Tensor]:
        router = kernels.kernel(_make, text, gating_output.shape[-1], gating_output.dtype, topk, bool(renormalize))
        routed = router(gating_output, **arguments)
        return routed.weights, routed.ids

    return route
