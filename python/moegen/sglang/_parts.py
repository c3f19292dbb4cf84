"""Puts the router and the gates in place, each unless its check fails, and tells which of them ran."""

import dataclasses
import sys
from collections.abc import Callable
from typing import Any

import torch

import moegen
from moegen._engines.gate import ServedGate
from moegen._engines.hooks import failure_of, find, find_function
from moegen._engines.parts import Part, report

TOPK = "sglang.srt.layers.moe.topk"
_DEEPSEEK = "sglang.srt.models.deepseek_v2"

# What is hooked, and what every call goes through ahead of the probe, or on a path that the probe does not take.
_FUNCTIONS = {
    "select_experts": "hidden_states, router_logits, topk_config, *, layer_id=None, num_token_non_padded=None, "
    "expert_location_dispatch_info=None, dynamic_expert_bias=None, router_logits_partials=None",
    "_post_process_topk_ids": "topk_ids, topk_weights, topk_config, router_logits, layer_id, "
    "num_token_non_padded=None, expert_location_dispatch_info=None, padded_rows_masked=False, dp_real_rows=None, "
    "dp_rows_masked=False",
    "routing_simulation_enabled": "",
    "get_global_experts_capturer": "",
}
_NAMES = (
    "_is_cuda",
    "_is_sail",
    "_SGLANG_EXPERIMENTAL_LORA_OPTI",
    "TopKConfig.torch_native",
    "TopKConfig.allow_routed_experts_capture",
    "TopKOutputFormat.BYPASSED",
)


def router_hook() -> Callable[..., Any]:
    """What goes around select_experts. Raises if SGLang's is not the function that this stands in for."""
    for name, parameters in _FUNCTIONS.items():
        find_function(f"{TOPK}:{name}", parameters)
    for name in _NAMES:
        find(f"{TOPK}:{name}")
    find("sglang.srt.layers.moe.route_quant_handoff:_handoff.request_x")
    from moegen.sglang._probe import compare
    from moegen.sglang._select import select_or

    def select_experts(engine: Any, hidden_states: Any, router_logits: Any, topk_config: Any, **options: Any) -> Any:
        part = getattr(topk_config, "moegen_part", None) or _loose_part(topk_config, router_logits.shape[-1])
        return select_or(engine, part, compare, hidden_states, router_logits, topk_config, **options)

    return select_experts


_loose_parts: dict[tuple[object, ...], Part] = {}


def _loose_part(config: Any, experts: int) -> Part:
    """For a config that no layer holds. It may be made afresh at each call, so equal ones share a probe."""
    if torch.compiler.is_compiling():
        return Part("a router")
    values = (getattr(config, field.name) for field in dataclasses.fields(config))
    key = experts, *(value.dtype if isinstance(value, torch.Tensor) else repr(value) for value in values)
    return _loose_parts.setdefault(key, Part("a router"))


def _is_a(module: object, name: str) -> bool:
    """By name, since a release may move the class."""
    return any(kind.__name__ == name for kind in type(module).__mro__)


def _replace_gate(gate: Any, part: ServedGate) -> None:
    find_function(
        f"{_DEEPSEEK}:MoEGate.forward", "self, hidden_states, gemm_output_zero_allocator=None, forward_batch=None"
    )
    part.is_invariant = find("sglang.srt.runtime_context:get_exec")().deterministic.enable_deterministic_inference
    if not isinstance(gate.weight, torch.Tensor):
        raise moegen.Error("its weight is not a tensor")
    engine = gate.forward

    def forward(hidden_states: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        logits = part.logits(hidden_states, gate.weight, torch.float32, engine)
        return engine(hidden_states, *args, **kwargs) if logits is None else logits

    # SGLang may trace some batch sizes and not others, so the choice is made before any of them.
    if part.is_invariant:
        for dtype in (torch.bfloat16, torch.float16) if gate.weight.dtype == torch.float32 else (gate.weight.dtype,):
            forward(gate.weight.new_zeros((1, gate.weight.shape[1]), dtype=dtype))
    gate.forward = forward


class ServedModel:
    def __init__(self, model: torch.nn.Module, refusal: str | None) -> None:
        """`refusal` is why select_experts is not hooked."""
        modules = list(model.modules())
        self.layers: list[Any] = [module for module in modules if _is_a(module, "TopK") or _is_a(module, "HashTopK")]
        self.routers = [self._router(layer, refusal) for layer in self.layers]
        others = sum(_is_a(module, "FusedMoE") for module in modules) - len(self.routers)
        self.routers += [Part("a router", "the model routes without TopK")] * others
        # SGLang has no class for gates in general. Many models use this one, and have imported it by now.
        kind = getattr(sys.modules.get(_DEEPSEEK), "MoEGate", None)
        self.gates = [self._gate(module) for module in modules if type(module) is kind]
        self.gates += [Part("the gate", "it is not DeepSeek's MoEGate")] * (len(self.routers) - len(self.gates))

    @staticmethod
    def _router(layer: Any, refusal: str | None) -> Part:
        if _is_a(layer, "HashTopK"):
            return Part("a router", "it routes by a hash table")
        part = Part("a router", refusal)
        if refusal is None:
            layer.topk_config.moegen_part = part
        return part

    @staticmethod
    def _gate(gate: Any) -> Part:
        part = ServedGate()
        if (reason := failure_of(_replace_gate, gate, part)) is not None:
            part.leave(reason)
        return part

    def _hooked(self) -> list[tuple[Any, Part]]:
        configs = (getattr(layer, "topk_config", None) for layer in self.layers)
        return [(config, config.moegen_part) for config in configs if config and hasattr(config, "moegen_part")]

    def probe_ahead(self, engine: Callable[..., Any], experts: int, device: torch.device) -> None:
        """Compares each router on both of its branches, for a model whose first calls torch.compile may trace."""
        from moegen.sglang._probe import compare

        like = torch.zeros(1, experts, dtype=torch.float32, device=device)
        for config, part in self._hooked():
            for is_native in (False, True):
                twin = dataclasses.replace(config, torch_native=is_native)
                part.objection(is_native, device, compare, engine, like, like, twin, {"layer_id": config.layer_id})

    def has_run(self) -> bool:
        return any(part.is_ours or part.reason is not None for _, part in self._hooked())

    def report(self, forced: int) -> None:
        for config, part in self._hooked():
            if config.output_format == find(f"{TOPK}:TopKOutputFormat.BYPASSED"):
                part.idle = "its expert kernel routes for itself"
        sorts = [Part("the sort", "SGLang's is not replaced")] * len(self.routers)
        report("sglang", self.routers, self.gates, sorts, forced)
