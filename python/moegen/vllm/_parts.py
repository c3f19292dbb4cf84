"""Puts the routers, the gate and the sort in place, each unless its check fails, and tells which of them ran."""

from typing import Any

import torch

import moegen
from moegen._engines.fallback import leave_to_engine
from moegen._engines.hooks import failure_of, find, find_function
from moegen._engines.parts import Part, report
from moegen.vllm import _routers, _sort_hook

_RUNNER = "vllm.model_executor.layers.fused_moe.runner.moe_runner:MoERunner"
_GATE, _SORT = "GateLinear", "moe_align_block_size"

# Why each of vLLM's names was not replaced.
_refused: dict[str, str] = {}


def _subclass(name: str) -> Any:
    if name != _GATE:
        return _routers.subclass(name)
    find_function("vllm.model_executor.layers.fused_moe.router.gate_linear:GateLinear.forward", "self, x")
    return find("moegen.vllm._gate:MoegenGateLinear")


def _replace(name: str) -> None:
    if name == _SORT:
        _sort_hook.install(_RUNNER)
    elif (taken := find("vllm.model_executor.custom_op:op_registry_oot").get(name)) is None:
        find("vllm.model_executor.custom_op:PluggableLayer").register_oot(_subclass(name), name=name)
    elif not taken.__module__.startswith("moegen."):
        raise moegen.Error("another plugin has replaced it")


def install() -> None:
    _refused.clear()
    for name in (*_routers.ROUTERS, _GATE, _SORT):
        if (reason := failure_of(_replace, name)) is not None:
            _refused[name] = reason
            leave_to_engine(name, reason)


def why_not_replaced(router: object) -> str:
    names = [kind.__name__ for kind in type(router).__mro__]
    if "CustomRoutingRouter" in names:
        return "the model has a routing function of its own, in a CustomRoutingRouter"
    return next((_refused[name] for name in names if name in _refused), f"its router is a {names[0]}")


def runners_of(model: torch.nn.Module) -> list[Any]:
    return [module for module in model.modules() if isinstance(module, find(_RUNNER))]


def _router_part(runner: Any) -> Part:
    if not isinstance(runner.router, _routers.MoegenRouter):
        return Part("a router", why_not_replaced(runner.router))
    part = runner.router.moegen_part
    if runner.is_monolithic:
        part.reason = part.reason or "its expert kernel routes for itself"
    return part


def report_on(model: torch.nn.Module, forced: int) -> None:
    runners = runners_of(model)
    gates = [module.moegen_part for module in model.modules() if type(module).__module__ == "moegen.vllm._gate"]
    gates += [Part("the gate", _refused.get(_GATE, "it is not a plain GateLinear"))] * (len(runners) - len(gates))
    sorts = [Part("the sort", _refused[_SORT]) if _SORT in _refused else _sort_hook.part_of(each) for each in runners]
    report("vllm", [_router_part(runner) for runner in runners], gates, sorts, forced)
