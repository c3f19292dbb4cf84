"""Applies MOEGEN_DISTRIBUTION to the model of a vLLM worker."""

from typing import Any

import torch

from moegen._engines.fallback import leave_to_engine
from moegen._engines.forced import ForcedLayer, force
from moegen.vllm._parts import why_not_replaced
from moegen.vllm._routers import MoegenRouter


def force_runners(source: str, runners: list[Any], layers: int, device: torch.device) -> dict[int, ForcedLayer]:
    if not runners:
        leave_to_engine("the model", "this worker holds no layer that is built on vLLM's MoERunner", forced=True)
    config = runners[0].moe_config
    # Ranks that gather their tokens before they route have to draw alike.
    seed = 0 if runners[0].do_naive_dispatch_combine else config.dp_rank
    held = [runner.layer_id for runner in runners]
    forced = force(source, held, experts=config.num_logical_experts, layers=layers, seed=seed, device=device)
    for runner in runners:
        if runner.layer_id not in forced:
            continue
        if not isinstance(runner.router, MoegenRouter):
            leave_to_engine(runner.layer_name, why_not_replaced(runner.router), forced=True)
        if runner.is_monolithic:
            leave_to_engine(runner.layer_name, "its expert kernel routes for itself", forced=True)
        runner.router.forced = forced[runner.layer_id]
    return forced
