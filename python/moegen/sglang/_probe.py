"""Compares the plugin's router with SGLang's select_experts."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

import torch

import moegen
from moegen._engines import functions, probe
from moegen.sglang import _select
from moegen.sglang._stock import select_unobserved, unobserved


def _options_like(options: dict[str, Any]) -> dict[str, Any]:
    """Only the steps that moe-gen takes over. Other placements draw random numbers, or wait for other ranks."""
    count = options.get("num_token_non_padded")
    like = {
        "layer_id": options.get("layer_id"),
        "num_token_non_padded": None if count is None else torch.full_like(count, probe.LIVE_ROWS),
    }
    info = options.get("expert_location_dispatch_info")
    if info is not None and info.ep_dispatch_algorithm == "static":
        # A server starts with a map that changes nothing.
        moved = info.partial_logical_to_rank_dispatch_physical_map.roll(1)
        like["expert_location_dispatch_info"] = dataclasses.replace(
            info, partial_logical_to_rank_dispatch_physical_map=moved
        )
    return like


def compare(
    engine: Callable[..., Any],
    hidden_like: torch.Tensor,
    logits_like: torch.Tensor,
    config: Any,
    options: dict[str, Any],
) -> None:
    if (reason := _select.why_not(config)) is not None:
        raise moegen.Error(reason)
    routing = _select.bare_routing(logits_like.contiguous(), config)
    routing.check()
    logits, bias, _ = probe.batch(routing.spec)
    twin = copy.copy(config)
    twin.correction_bias = probe.in_place_of(config.correction_bias, bias)
    if (function := config.custom_routing_function) is not None:
        twin.custom_routing_function = functions.with_bias(
            function, probe.in_place_of(functions.bias_of(function), bias)
        )
    twin.allow_routed_experts_capture = False
    hidden, logits = hidden_like.new_zeros(probe.ROWS, *hidden_like.shape[1:]), logits.to(logits_like.device, copy=True)
    options = _options_like(options)
    with unobserved():
        if isinstance(ours := _select.route(logits, twin, options, served=True, forced=None), str):
            raise moegen.Error(ours)
    theirs = select_unobserved(engine, hidden, logits, twin, options)
    probe.check_routed(routing.spec, ours, theirs)
