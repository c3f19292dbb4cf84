"""The plugin's hooks: on select_experts, and on the model once it is loaded."""

import functools
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

import torch
from sglang.srt.plugins.hook_registry import HookRegistry, HookType
from sglang.srt.runtime_context import get_exec

from moegen._engines.fallback import leave_to_engine
from moegen._engines.forced import check_all_drew
from moegen._engines.gate import gate_logits
from moegen.sglang._forced import force_model
from moegen.sglang._select import select_or

_RUNNER = "sglang.srt.model_executor.model_runner.ModelRunner"


def install(source: str | None) -> None:
    HookRegistry.register("sglang.srt.layers.moe.topk.select_experts", _select_experts, HookType.AROUND)
    HookRegistry.register(f"{_RUNNER}._prepare_loaded_model", functools.partial(_after_load, source), HookType.AFTER)
    if source is not None:
        pkgutil.resolve_name(_RUNNER)  # SGLang would only log that it could not apply a hook
        HookRegistry.register(f"{_RUNNER}.forward", _after_forward, HookType.AFTER)


def _select_experts(engine: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return select_or(engine, *args, served=True, **kwargs)


def _after_load(source: str | None, _: None, runner: Any) -> None:
    # SGLang has no class for gates in general. Many models use this one, and have imported it by now.
    if (models := sys.modules.get("sglang.srt.models.deepseek_v2")) is not None:
        for module in runner.model.modules():
            if type(module) is models.MoEGate:
                _replace_gate(module)
    if source is not None and not runner.is_draft_worker:
        config = runner.model_config.hf_text_config
        runner.moegen_unchecked = force_model(source, runner.model, config, torch.device(runner.device))


def _after_forward(_: object, runner: Any, forward_batch: Any, *args: Any, **kwargs: Any) -> None:
    if getattr(runner, "moegen_unchecked", None) and not forward_batch.forward_mode.is_idle():
        check_all_drew(runner.moegen_unchecked)
        runner.moegen_unchecked = None


def _replace_gate(gate: Any) -> None:
    if get_exec().deterministic.enable_deterministic_inference:
        leave_to_engine("the gate", "deterministic inference asks for one GEMM at every row count")
        return
    engine = gate.forward

    def forward(hidden_states: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        logits = gate_logits(hidden_states, gate.weight, torch.float32)
        return engine(hidden_states, *args, **kwargs) if logits is None else logits

    gate.forward = forward
