"""Puts moe-gen's parts in a loaded model, each unless its check fails, and tells which of them ran."""

import dataclasses
import weakref
from collections.abc import Callable
from typing import Any

import torch

from moegen._engines.fallback import leave_to_engine
from moegen._engines.gate import ServedGate
from moegen._engines.hooks import failure_of, find, find_function
from moegen._engines.layer import SELF_ROUTING
from moegen._engines.norm import ServedNorm
from moegen._engines.parts import Part
from moegen._engines.summary import report
from moegen.sglang import _experts, _gate, _norms
from moegen.sglang._layer import (
    PLAIN_BLOCKS,
    PLAIN_DECODER_LAYERS,
    PLAIN_METHODS,
    SglangLayer,
    follow,
    is_deterministic,
)

TOPK = "sglang.srt.layers.moe.topk"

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
    "TopK._resolve_routing_inputs",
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


def _is_alone() -> bool:
    """Whether this rank holds all of a layer's sum, and the next layer."""
    parallel = find("sglang.srt.runtime_context:get_parallel")()
    return bool(parallel.tp_size == parallel.pp_size == 1)


def _why_norms_stay() -> str | None:
    if is_deterministic():
        return "deterministic inference has norms of its own"
    if find("sglang.srt.distributed.device_communicators.pynccl_allocator:is_symmetric_memory_enabled")():
        return "its rows are in symmetric memory"
    return None


class ServedModel:
    def __init__(self, model: torch.nn.Module, refusal: str | None) -> None:
        """`refusal` is why select_experts is not hooked."""
        modules = list(model.modules())
        self._parents = {child: parent for parent in modules for child in parent.children()}
        self.layers: list[Any] = [module for module in modules if _is_a(module, "TopK") or _is_a(module, "HashTopK")]
        self._experts_refusal = failure_of(_experts.install) if self.layers else None
        if self._experts_refusal is not None:
            leave_to_engine("the steps around the expert GEMMs", self._experts_refusal)
        self._norms: dict[torch.nn.Module, ServedNorm | None] = {}
        self.served = [self._adopt(router, refusal) for router in self.layers]
        for norm, part in self._norms.items():
            _norms.replace(norm, part)
        for _ in range(sum(_is_a(module, "FusedMoE") for module in modules) - len(self.layers)):
            self.served.append(SglangLayer())
            self.served[-1].leave_alone("the model routes without TopK")

    def _adopt(self, router: Any, refusal: str | None) -> SglangLayer:
        layer, block = SglangLayer(), self._parents[router]
        if _is_a(router, "HashTopK"):
            reason = refusal or failure_of(lambda: find("moegen.sglang._hash:replace")(router, layer.router))
            layer.router.reason = reason
        elif refusal is not None:
            layer.router.reason = refusal
        else:
            router.topk_config.moegen_part, router.topk_config.moegen_router = layer.router, weakref.ref(router)
            if router.topk_config.output_format == find(f"{TOPK}:TopKOutputFormat.BYPASSED"):
                layer.leave_alone(SELF_ROUTING)
                return layer
        if sum(self._parents[other] is block for other in self.layers) > 1:
            layer.gate.idle = layer.sort.idle = layer.activation.idle = layer.sum.idle = "its block has several routers"
        elif (reason := failure_of(self._adopt_block, block, layer)) is not None:
            leave_to_engine("a layer", reason)
        return layer

    def _adopt_block(self, block: Any, layer: SglangLayer) -> None:
        if self._experts_refusal is not None:
            layer.sort.idle = layer.activation.idle = layer.sum.idle = self._experts_refusal
        layer.is_plain = type(block).__name__ in PLAIN_BLOCKS
        methods = {type(each.quant_method).__name__ for each in block.modules() if _is_a(each, "FusedMoE")}
        layer.keeps_ids = methods <= PLAIN_METHODS
        layer.gate = gate = ServedGate()
        gate.feeds_router = layer.is_plain
        module = getattr(block, "gate", None)
        module = getattr(block, "router", None) if module is None else module
        if module is None:
            gate.idle = "its block has none"
        elif (reason := failure_of(_gate.replace, module, gate)) is not None:
            gate.leave(reason)
        follow(block, layer)
        decoder = self._parents.get(block)
        if decoder is not None and layer.is_plain and type(decoder).__name__ in PLAIN_DECODER_LAYERS:
            # Joining the two drops a rounding, and some ways through a block cannot join them.
            layer.adds_shared = getattr(block, "shared_experts", None) is not None and not is_deterministic()
            self._adopt_norms(decoder, layer)

    def _adopt_norms(self, decoder: torch.nn.Module, layer: SglangLayer) -> None:
        if (reason := _why_norms_stay()) is not None:
            layer.norm.idle = reason
            return
        if _norms.is_plain(norm := getattr(decoder, PLAIN_DECODER_LAYERS[type(decoder).__name__])):
            self._norms[norm] = layer.norm
        layer.may_meet_norm = _is_alone()
        # The sum goes to a norm of this decoder layer, of the next one, or of the model.
        stack = self._parents.get(decoder)
        holders = (
            [] if stack is None or not layer.may_meet_norm else [*stack.children(), self._parents.get(stack, stack)]
        )
        for norm in (child for holder in holders for child in holder.children()):
            if _norms.is_plain(norm):
                self._norms.setdefault(norm, None)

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
        report("sglang", self.served, forced)
