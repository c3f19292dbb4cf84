"""Puts moe-gen's classes and hooks in vLLM's place, each unless its check fails, and finds them in a loaded model."""

from collections.abc import Callable
from typing import Any

import torch

import moegen
from moegen._engines.fallback import leave_to_engine
from moegen._engines.hooks import failure_of, find, find_function, wrap
from moegen._engines.layer import SELF_ROUTING
from moegen._engines.parts import Part
from moegen._engines.summary import report
from moegen.vllm import _experts, _routers, _sort_hook, _triton_kernels
from moegen.vllm._layer import RUNNER, VllmLayer, inside_layer, layer_of

_GATE, _RUNNER, _SORT, _EXPERTS, _GRAPHS = "GateLinear", "MoERunner", "moe_align_block_size", "TritonExperts", "graphs"
_GATE_PATH = "vllm.model_executor.layers.fused_moe.router.gate_linear:GateLinear"
_PLAIN_EXPERTS = "vllm.model_executor.layers.fused_moe.routed_experts:RoutedExperts.forward_modular"

# Why each of vLLM's names was not replaced.
_refused: dict[str, str] = {}


def _subclass(name: str) -> Any:
    if name == _GATE:
        find_function(f"{_GATE_PATH}.forward", "self, x")
        return find("moegen.vllm._gate:MoegenGateLinear")
    if name == _RUNNER:
        find_function(
            f"{RUNNER}.forward", "self, hidden_states, router_logits, input_ids=None, shared_experts_input=None"
        )
        find_function(
            f"{RUNNER}._forward_impl", "self, hidden_states, router_logits, shared_experts_input, input_ids=None"
        )
        find_function(f"{RUNNER}._maybe_dispatch", "self, hidden_states, router_logits")
        find_function(f"{RUNNER}._maybe_reduce_final_output", "self, states, trunc_size, output_is_reduced=None")
        return find("moegen.vllm._runner:MoegenRunner")
    return _routers.subclass(name)


def _replace_class(name: str) -> None:
    if (taken := find("vllm.model_executor.custom_op:op_registry_oot").get(name)) is None:
        find("vllm.model_executor.custom_op:PluggableLayer").register_oot(_subclass(name), name=name)
    elif not taken.__module__.startswith("moegen."):
        raise moegen.Error("another plugin has replaced it")


def _attempt(name: str, step: Callable[..., object], *arguments: object) -> None:
    if (reason := failure_of(step, *arguments)) is not None:
        _refused[name] = reason
        leave_to_engine(name, reason)


def _replace_sort() -> None:
    # For runners of every class, so that the line can count each layer's sort.
    put = wrap(f"{RUNNER}._apply_quant_method", None, inside_layer)
    _sort_hook.install()
    put()


def install() -> None:
    _refused.clear()
    for name in (*_routers.ROUTERS, _GATE, _RUNNER):
        _attempt(name, _replace_class, name)
    _attempt(_SORT, _replace_sort)


def why_not_replaced(router: object) -> str:
    names = [kind.__name__ for kind in type(router).__mro__]
    return next((_refused[name] for name in names if name in _refused), f"its router is a {names[0]}")


def runners_of(model: torch.nn.Module) -> list[Any]:
    return [module for module in model.modules() if isinstance(module, find(RUNNER))]


def _is_our_gate(module: object) -> bool:
    return type(module).__module__ == "moegen.vllm._gate"


def _gate_beside(runner: Any, block: torch.nn.Module | None) -> Any:
    """The one gate of the block that holds the runner, if it holds no other runner."""
    if runner.gate is not None or block is None:
        return runner.gate
    gates = [module for module in block.modules() if _is_our_gate(module)]
    return gates[0] if len(gates) == 1 and len(runners_of(block)) == 1 else None


def _adopt(runner: Any, layer: VllmLayer, gate: Any) -> None:
    layer.has_plain_experts = type(runner.routed_experts).forward_modular is find(_PLAIN_EXPERTS)
    is_ours = isinstance(runner.router, _routers.MoegenRouter)
    layer.router = runner.router.moegen_part if is_ours else Part("a router", why_not_replaced(runner.router))
    if _is_our_gate(gate):
        layer.gate = gate.moegen_part
        gate.moegen_adopt()
    else:
        layer.gate.idle = _refused.get(_GATE, "it is not a plain GateLinear")
    layer.sort.idle = _refused.get(_SORT, "its expert kernel sorts for itself")
    if _EXPERTS in _refused:
        layer.activation.idle = layer.sum.idle = _refused[_EXPERTS]

    if runner.is_monolithic:
        layer.leave_alone(SELF_ROUTING)
        layer.is_followed = _triton_kernels.adopt(runner, layer)
        if _is_our_gate(gate):
            gate.moegen_obstacle = gate.moegen_obstacle or SELF_ROUTING
        return
    if runner.enable_dbo:
        # Two threads would share what one layer's parts keep for each other.
        layer.leave_alone("vLLM overlaps two batches")
        layer.is_followed = False
    if (reason := _refused.get(_RUNNER) or _refused.get(_GRAPHS)) is not None:
        layer.norm.idle = reason
        return
    if _is_our_gate(gate) and runner.gate is None:
        layer.outer_gate, gate.moegen_layer_name = gate, runner.layer_name
    if layer.is_followed and type(runner).__module__ == "moegen.vllm._runner":
        reason = failure_of(find("moegen.vllm._runner:check_can_be_whole"), runner)
        runner.moegen_is_whole, layer.norm.idle = reason is None, reason or layer.norm.idle


def _install_fusion() -> None:
    find("moegen.vllm._fusion:install")()


def adopt(model: torch.nn.Module) -> None:
    """Ties each layer's parts together. These hooks wait until now, to spare the front end their imports."""
    if not (runners := runners_of(model)):
        return
    _attempt(_EXPERTS, _experts.install)
    if _RUNNER not in _refused:
        _attempt(_GRAPHS, _install_fusion)
    blocks = {child: parent for parent in model.modules() for child in parent.children()}
    for runner in runners:
        _attempt("a layer", _adopt, runner, layer_of(runner), _gate_beside(runner, blocks.get(runner)))


def report_on(model: torch.nn.Module, forced: int) -> None:
    report("vllm", [layer_of(runner) for runner in runners_of(model)], forced)
