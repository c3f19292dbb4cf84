"""Applies MOEGEN_DISTRIBUTION to the model of a vLLM worker."""

from typing import Any

from moegen._engines import functions
from moegen._engines.control import Control
from moegen._engines.fallback import leave_to_engine
from moegen._engines.forced import ServedLoad, routed_layers
from moegen._engines.hooks import find
from moegen._engines.layer import SELF_ROUTING
from moegen._loads.decks import DeckShape
from moegen.vllm._parts import why_not_replaced
from moegen.vllm._routers import MoegenCustomRouter, MoegenGroupedTopKRouter, MoegenRouter


def _shape_or_obstacle(runner: Any) -> DeckShape | str:
    router: Any = runner.router
    if not isinstance(runner.router, MoegenRouter):
        return why_not_replaced(router)
    if runner.is_monolithic:
        return SELF_ROUTING
    if isinstance(runner.router, MoegenCustomRouter) and functions.rule_of(router.custom_routing_function) is None:
        return functions.UNKNOWN
    groups = (router.num_expert_group, router.topk_group) if isinstance(runner.router, MoegenGroupedTopKRouter) else ()
    return DeckShape(runner.moe_config.num_logical_experts, router.top_k, *groups)


def force_runners(source: str, runners: list[Any], worker: Any) -> Control:
    if not runners:
        leave_to_engine("the model", "this worker holds no layer that is built on vLLM's MoERunner", forced=True)
    config, pipeline = runners[0].moe_config, find("vllm.distributed.parallel_state:get_pp_group")()
    held = {runner.layer_id: _shape_or_obstacle(runner) for runner in runners}
    layers = sorted(held)
    load = ServedLoad(
        source,
        held,
        experts=config.num_logical_experts,
        layers=worker.model_config.get_total_num_hidden_layers(),
        routed=layers if pipeline.world_size == 1 else routed_layers(worker.model_config.hf_text_config, layers),
        # Ranks that gather their tokens before they route have to draw alike.
        seed=0 if runners[0].do_naive_dispatch_combine else config.dp_rank,
        device=worker.device,
    )
    for runner in runners:
        if runner.layer_id in load.layers:
            runner.router.forced = load.layers[runner.layer_id]
    return Control("vllm", load, pipeline.rank_in_group, pipeline.world_size)
