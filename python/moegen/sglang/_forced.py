"""Applies MOEGEN_DISTRIBUTION to the model of an SGLang worker."""

from typing import Any

import torch
from sglang.srt.layers.moe import topk

import moegen
from moegen._engines.control import Control
from moegen._engines.fallback import leave_to_engine
from moegen._engines.forced import ServedLoad, routed_layers
from moegen._loads.decks import DeckShape

_EXPERT_COUNTS = ("n_routed_experts", "num_local_experts", "num_experts", "moe_num_experts")


def experts_of(config: Any) -> int:
    # TopK does not know. A wrong number is refused at the first call, by the logits' shape.
    for name in _EXPERT_COUNTS:
        if isinstance(count := getattr(config, name, None), int):
            return count
    raise moegen.Error(f"MOEGEN_DISTRIBUTION cannot be applied: the config has none of {', '.join(_EXPERT_COUNTS)}")


def _shape_or_obstacle(router: Any, experts: int) -> DeckShape | str:
    if not isinstance(router, topk.TopK):
        return 'it routes by a hash table, so a file must give it "real"'
    config = router.topk_config
    if config.output_format == topk.TopKOutputFormat.BYPASSED:
        return "its expert kernel routes for itself; try another --moe-runner-backend"
    groups = (config.num_expert_group or 1, config.topk_group or 1) if config.use_grouped_topk else ()
    return DeckShape(experts, config.top_k - config.num_shared_topk_slots, *groups)


def force_routers(source: str, routers: list[Any], runner: Any) -> Control:
    if not routers:
        leave_to_engine("the model", "this worker holds no TopK layer", forced=True)
    config, pipeline = runner.model_config.hf_text_config, runner.pp_group
    experts = experts_of(config)
    held = {router.layer_id: _shape_or_obstacle(router, experts) for router in routers}
    layers = sorted(held)
    load = ServedLoad(
        source,
        held,
        experts=experts,
        layers=config.num_hidden_layers,
        routed=layers if pipeline.world_size == 1 else routed_layers(config, layers),
        # Ranks that gather their tokens before they route have to draw alike.
        seed=topk.get_parallel().attn_dp_rank if topk.is_moe_input_scattered_across_dp_ranks() else 0,
        device=torch.device(runner.device),
    )
    for router in routers:
        if router.layer_id in load.layers:
            router.topk_config.moegen_forced = load.layers[router.layer_id]
    return Control("sglang", load, pipeline.rank_in_group, pipeline.world_size)
