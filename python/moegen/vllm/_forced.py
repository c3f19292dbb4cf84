"""Applies MOEGEN_DISTRIBUTION to the model of a vLLM worker."""

import functools
from typing import Any

import torch
from vllm.model_executor.layers.fused_moe.runner.moe_runner import MoERunner

from moegen._engines.fallback import leave_to_engine
from moegen._engines.forced import ForcedLayer, check_all_drew, force
from moegen.vllm._layers import MoegenRouter


def force_model(source: str, model: torch.nn.Module, layers: int, device: torch.device) -> dict[int, ForcedLayer]:
    runners = [module for module in model.modules() if isinstance(module, MoERunner)]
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
            leave_to_engine(runner.layer_name, f"its router is a {type(runner.router).__name__}", forced=True)
        if runner.is_monolithic:
            leave_to_engine(runner.layer_name, "its expert kernel routes for itself", forced=True)
        runner.router.forced = forced[runner.layer_id]
    return forced


def install(source: str) -> None:
    from vllm.v1.worker.gpu_worker import Worker

    load_model, warm_up = Worker.load_model, Worker.compile_or_warm_up_model

    @functools.wraps(load_model)
    def load_and_force(worker: Any, *args: Any, **kwargs: Any) -> None:
        load_model(worker, *args, **kwargs)
        layers = worker.model_config.get_total_num_hidden_layers()
        worker.moegen_forced = force_model(source, worker.get_model(), layers, worker.device)

    @functools.wraps(warm_up)
    def warm_up_and_check(worker: Any) -> Any:
        times = warm_up(worker)
        check_all_drew(worker.moegen_forced)
        return times

    Worker.load_model, Worker.compile_or_warm_up_model = load_and_force, warm_up_and_check
