"""Gives the op `moegen::run` its backward pass."""

import functools
import json
from typing import Any

import torch
from torch import Tensor

from moegen._balance import fields_set_in
from moegen._entry import BalancedEntry, entry_of
from moegen._gradients.activation import ActivationRule
from moegen._gradients.balance import BalancedRouterRule, BalanceRule
from moegen._gradients.gate import GateRule
from moegen._gradients.router import RouterRule
from moegen._gradients.rows import CombineRule, DispatchRule
from moegen._gradients.rule import Rule
from moegen._ops import library, named_values

_RULES: dict[str, type[Rule]] = {
    "router": RouterRule,
    "gate": GateRule,
    "dispatch": DispatchRule,
    "activation": ActivationRule,
    "combine": CombineRule,
    "balance": BalanceRule,
}


@functools.cache
def _rule_of(key: str) -> Rule | str:
    """Or else what has no gradient."""
    entry = entry_of(key)
    if isinstance(entry, BalancedEntry):
        router, balance = _rule_of(entry.router.key), BalanceRule(json.loads(entry.balance.native.resolved()))
        return (
            router if isinstance(router, str) else BalancedRouterRule(router, balance, fields_set_in(entry.router.key))
        )
    kind, spec = json.loads(key)["kernel"], json.loads(entry.native.resolved())
    if kind not in _RULES:
        return f"the {kind} kernel"
    rule = _RULES[kind]
    return rule.objection(spec) or rule(spec)


def _keep(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    key, names, tensors, integers, factors = inputs
    entry, named = entry_of(key), named_values(names, tensors, integers, factors)
    given = {name: value for name, value in named.items() if isinstance(value, Tensor)}
    ctx.rule, ctx.tensor_names = _rule_of(key), list(given)
    ctx.output_names = [*entry.output_names, *(name for name in given if entry.roles[name] == "written")]
    if "loss" in entry.output_names:
        ctx.output_names.append("tallies")
    ctx.wanted = {name: (tensor.shape, tensor.dtype) for name, tensor in given.items() if tensor.requires_grad}
    ctx.numbers = {name: value for name, value in named.items() if name not in given}
    # Autograd takes an empty list for one of tensors, and expects a list back.
    ctx.for_numbers = [None if numbers else [] for numbers in (integers, factors)]
    every = given | dict(zip(ctx.output_names, output, strict=True))
    ctx.kept_names = [name for name in every if isinstance(ctx.rule, Rule) and name in ctx.rule.kept]
    ctx.save_for_backward(*(every[name] for name in ctx.kept_names))
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, of_outputs: list[Tensor | None]) -> tuple[Any, ...]:
    given = {
        name: gradient
        for name, gradient in zip(ctx.output_names, of_outputs, strict=True)
        if gradient is not None and gradient.is_floating_point()
    }
    rule, gradients = ctx.rule, {}
    passed = {name: given[name] for name in given if isinstance(rule, Rule) and name in rule.differentiable}
    if passed:
        named = ctx.numbers | dict(zip(ctx.kept_names, ctx.saved_tensors, strict=True))
        with torch.autocast(next(iter(passed.values())).device.type, enabled=False):
            gradients = rule.gradients(named, passed, ctx.wanted)
    for output in (name for name in given if name not in passed):
        what = f"the output {output}" if isinstance(rule, Rule) else rule
        # A compiled graph keeps the refusal only if its result is used.
        for name in [name for name in ctx.wanted if name in gradients] or ctx.wanted:
            zeros = torch.ops.moegen.no_gradient(what, given[output], *ctx.wanted[name])
            gradients[name] = gradients[name] + zeros if name in gradients else zeros
    in_order = [gradients.get(name) if name in ctx.wanted else None for name in ctx.tensor_names]
    return None, None, in_order, *ctx.for_numbers


torch.library.register_autograd("moegen::run", _backward, setup_context=_keep, lib=library)
