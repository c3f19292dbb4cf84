"""Compares one of the plugin's routers with the class of vLLM's that it replaces."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

import torch

import moegen
from moegen._engines import probe
from moegen._engines.hooks import find


@contextlib.contextmanager
def _padding(mask: torch.Tensor | None) -> Iterator[None]:
    """The running batch's own mask will not do: in a warm-up, every row may be padding."""
    forward_context, context = find("vllm.forward_context"), None
    if forward_context.is_forward_context_available():
        context = copy.copy(forward_context.get_forward_context())
        context.is_padding = mask
    with forward_context.override_forward_context(context):
        yield


def _tokens(router: Any, table: torch.Tensor | None) -> torch.Tensor:
    rows = torch.arange(probe.ROWS, device="cpu")
    # Every other token is an image's, or a neighbour of those.
    tokens = torch.where(rows % 2 == 0, rows * 17, getattr(router, "image_sentinel_lo", 0) - 1 + rows // 2 % 7)
    return tokens.clamp(min=0) if table is None else tokens % len(table)


def compare(
    router: Any,
    hidden_like: torch.Tensor,
    logits_like: torch.Tensor,
    ids_dtype: torch.dtype | None,
    tokens_like: torch.Tensor | None,
) -> None:
    """Only _compute_routing runs, which is ahead of vLLM's load counters and its capture of ids."""
    routing = router.moegen_routing(logits_like.contiguous(), ids_dtype, tokens_like)
    if (reason := routing.obstacle(router.moegen_guard)) is not None:
        raise moegen.Error(reason)
    spec, device = routing.spec, logits_like.device
    logits, bias, bias_vl = probe.batch(spec)

    tensors = {"e_score_correction_bias": bias, "bias_vl": bias_vl}
    if (table := getattr(router, "_hash_indices_table", None)) is not None:
        tensors["_hash_indices_table"] = torch.arange(table.numel(), device="cpu").view(table.shape) % spec.experts
    twin = copy.copy(router)
    # Not by setattr, since the twin shares the dictionary of the router's parameters.
    vars(twin).update({name: probe.in_place_of(getattr(router, name, None), new) for name, new in tensors.items()})

    hidden, logits = hidden_like.new_zeros(probe.ROWS, *hidden_like.shape[1:]), logits.to(device, copy=True)
    tokens = probe.in_place_of(tokens_like, _tokens(router, table))
    mask = torch.arange(probe.ROWS, device=device) >= probe.LIVE_ROWS
    # Unsigned ids have no -1.
    with _padding(None if ids_dtype is torch.uint32 else mask):
        ours = twin.moegen_routing(logits, ids_dtype, tokens).run()
        theirs = twin.stock_routing(hidden, logits, ids_dtype, input_ids=tokens)
    probe.check_routed(spec, ours, theirs)
