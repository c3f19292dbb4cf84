"""Compares a call of the plugin's router with SGLang's select_experts, under MOEGEN_PLUGIN=check."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from sglang.srt.layers.moe import topk

from moegen._engines.check.routes import same_routes
from moegen._engines.check.tally import Verdict
from moegen._engines.routing import Routing
from moegen.sglang._stock import select_unobserved


def judge(
    engine: Callable[..., Any],
    hidden: torch.Tensor,
    config: Any,
    options: dict[str, Any],
    routing: Routing,
    ours: tuple[torch.Tensor, torch.Tensor],
    later_ids: torch.Tensor | None,
) -> Verdict:
    """`later_ids` are the ids after SGLang's own later steps, if those ran.

    They draw random numbers and wait for other ranks, so they run only once, and `ours` is from before them.
    """
    twin, info = copy.copy(config), options.get("expert_location_dispatch_info")
    if info is not None and info.ep_dispatch_algorithm == "fake":
        twin.correction_bias = routing.arguments.get("bias")  # zeroed, as the logits were drawn, for this call
    if later_ids is not None:
        options = {"layer_id": options.get("layer_id")}
        twin.fused_shared_experts_scaling_factor = None
        if not routing.spec.shared_experts:
            twin.top_k, twin.shared_experts = routing.spec.top_k, topk.SharedExpertsConfig()
    verdict = same_routes(routing, ours, select_unobserved(engine, hidden, routing.logits.clone(), twin, options))
    if later_ids is None:
        return verdict
    is_padding = (later_ids[:, 0] < 0) & (ours[1][:, 0] >= 0)
    return verdict._replace(is_live=verdict.is_live & ~is_padding)
