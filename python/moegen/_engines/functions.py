"""Models' own routing functions that a spec can stand in for. The start-up probe checks each against the function."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

UNKNOWN = "the model has a routing function of its own"


class Rule(NamedTuple):
    score: str
    may_renormalize: bool = True
    # The keyword of a functools.partial that holds the bias.
    bias_keyword: str | None = None


# By the model's file and the function's name, which are alike in both engines.
_RULES = {
    ("afmoe", "_custom_routing_function"): Rule("sigmoid", bias_keyword="expert_bias"),
    ("cohere2_moe", "cohere2_sigmoid_topk"): Rule("sigmoid"),
    ("cohere2_moe", "token_choice_with_bias"): Rule("sigmoid"),
    ("llama4", "custom_routing_function"): Rule("sigmoid", may_renormalize=False),
}


def rule_of(function: Callable[..., Any]) -> Rule | None:
    bare = function.func if isinstance(function, functools.partial) else function
    return _RULES.get((getattr(bare, "__module__", "").rpartition(".")[2], getattr(bare, "__name__", "")))


def bias_of(function: Any) -> torch.Tensor | None:
    rule = rule_of(function)
    return None if rule is None or rule.bias_keyword is None else function.keywords.get(rule.bias_keyword)


def with_bias(function: Callable[..., Any], bias: torch.Tensor | None) -> Callable[..., Any]:
    rule = rule_of(function)
    if rule is None or rule.bias_keyword is None:
        return function
    return functools.partial(function, **{rule.bias_keyword: bias})
