"""What SGLang computes on CUDA for a TopKConfig.

The branch that it takes decides, and not the fields' names: some branches ignore scoring_func, or the bias.
"""

from typing import Any

import torch

from moegen._engines import functions
from moegen._engines.routing import Routing


def why_not(config: Any, shared: int) -> str | None:
    """Why no spec says exactly what the branch does. `shared` is how many shared columns the router is to write."""
    if config.use_grouped_topk:
        return _why_not_grouped(config, shared)
    score = config.scoring_func
    if (function := config.custom_routing_function) is not None:
        return functions.UNKNOWN if shared or functions.rule_of(function) is None else None
    if score not in ("softmax", "sigmoid", "sqrtsoftplus"):
        return f"scoring_func is {score!r}"
    if shared and (config.torch_native or score == "softmax"):
        return "this branch fills the shared columns with routed experts"
    if config.torch_native:
        return None
    if score == "sqrtsoftplus" and config.fused_gate_packed_ids:
        return "packed ids are asked for too"
    backend = config.runner_backend
    is_raw = score == "softmax" and config.correction_bias is None and not config.renormalize
    if is_raw and backend is not None and backend.is_flashinfer_trtllm_routed():
        return "this backend takes logits as weights"
    return None


def _why_not_grouped(config: Any, shared: int) -> str | None:
    if config.num_expert_group is None or config.topk_group is None:
        return "the number of groups is missing"
    if shared > 1:
        return "with groups, SGLang's kernels disagree on the ids of several shared experts"
    if config.correction_bias is not None:
        is_single = config.correction_bias.shape[-1] < 2 * config.num_expert_group
        return "its groups have fewer than two experts" if is_single else None
    if config.scoring_func not in ("softmax", "sigmoid"):
        return f"scoring_func is {config.scoring_func!r}"
    if shared and config.routed_scaling_factor is None:
        return "with no routed_scaling_factor, this branch gives the shared expert a routed one's weight"
    return None


def _own_rule(config: Any) -> functions.Rule | None:
    function = None if config.use_grouped_topk else config.custom_routing_function
    return None if function is None else functions.rule_of(function)


def bias_of(config: Any) -> torch.Tensor | None:
    if _own_rule(config) is None:
        bias: torch.Tensor | None = config.correction_bias
        return bias
    return functions.bias_of(config.custom_routing_function)


def routing_of(
    config: Any, logits: torch.Tensor, bias: torch.Tensor | None, shared: int, shared_factor: float = 1.0, **more: Any
) -> Routing:
    """For a config that why_not accepts. Further keywords go to Routing."""
    score, groups, groups_kept, ids_dtype = config.scoring_func, 1, 1, torch.int32
    # SGLang's torch code has an epsilon, and its kernels have none.
    has_epsilon, renormalize = False, config.renormalize
    if (rule := _own_rule(config)) is not None:
        score, has_epsilon, renormalize = rule.score, True, renormalize and rule.may_renormalize
    elif config.use_grouped_topk:
        groups, groups_kept, has_epsilon = config.num_expert_group, config.topk_group, bias is None
        if bias is not None:
            score = "sigmoid"
    elif config.torch_native:
        has_epsilon, ids_dtype = True, torch.int64
    elif score == "softmax":
        bias = None

    # "On output" means on the router's output. Otherwise the layer scales later, shared column and all.
    factor = 1.0 if config.routed_scaling_factor is None else config.routed_scaling_factor
    if config.apply_routed_scaling_factor_on_output:
        scale, shared_weight = factor, 1.0
    else:
        scale, shared_weight = 1.0, 1.0 / (factor or 1.0)
    return Routing(
        logits,
        config.top_k - config.num_shared_topk_slots,
        score,
        renormalize,
        has_epsilon=has_epsilon,
        groups=groups,
        groups_kept=groups_kept,
        bias=bias,
        scale=scale,
        shared_experts=shared,
        shared_id=logits.shape[-1],
        shared_weight=shared_weight * shared_factor,
        ids_dtype=ids_dtype,
        **more,
    )
