"""Applies MOEGEN_DISTRIBUTION to the model of an SGLang worker."""

from typing import Any

import torch
from sglang.srt.layers.moe import topk

import moegen
from moegen._engines.fallback import leave_to_engine
from moegen._engines.forced import ForcedLayer, force

_EXPERT_COUNTS = ("n_routed_experts", "num_local_experts", "num_experts", "moe_num_experts")


def experts_of(config: Any) -> int:
    # TopK does not know. A wrong number is refused at the first call, by the logits' shape.
    for name in _EXPERT_COUNTS:
        if isinstance(count := getattr(config, name, None), int):
            return count
    raise moegen.Error(f"MOEGEN_DISTRIBUTION cannot be applied: the config has none of {', '.join(_EXPERT_COUNTS)}")


def force_routers(source: str, routers: list[Any], config: Any, device: torch.device) -> dict[int, ForcedLayer]:
    if not routers:
        leave_to_engine("the model", "this worker holds no TopK layer", forced=True)
    # Ranks that gather their tokens before they route have to draw alike.
    seed = topk.get_parallel().attn_dp_rank if topk.is_moe_input_scattered_across_dp_ranks() else 0
    forced = force(
        source,
        (router.layer_id for router in routers),
        experts=experts_of(config),
        layers=config.num_hidden_layers,
        seed=seed,
        device=device,
    )
    for router in routers:
        if router.layer_id not in forced:
            continue
        layer = f"layer {router.layer_id}"
        if not isinstance(router, topk.TopK):
            leave_to_engine(layer, 'it routes by a hash table, so a file must give it "real"', forced=True)
        if router.topk_config.output_format == topk.TopKOutputFormat.BYPASSED:
            leave_to_engine(layer, "its expert kernel routes for itself; try another --moe-runner-backend", forced=True)
        router.topk_config.moegen_forced = forced[router.layer_id]
    return forced
