"""vLLM's top-k functions. As there, hidden_states only has to have as many rows as the logits."""

from collections.abc import Callable
from typing import Any, ParamSpec

import torch

import moegen
from moegen._engines.routing import Routing
from moegen._text import counted
from moegen.vllm import _rules
from moegen.vllm._token_indices import token_expert_indices

P = ParamSpec("P")

_DSV4_TOP_K = 6
_warming_up = False


def warmup(function: Callable[P, object], /, *args: P.args, **kwargs: P.kwargs) -> None:
    """Makes this call of one of the module's functions ready for graph capture, at any row count.

    It calls the function once, and prepares a router both with and without a padding mask.
    """
    global _warming_up  # noqa: PLW0603
    _warming_up = True
    try:
        function(*args, **kwargs)
    finally:
        _warming_up = False


def _run(routing: Routing) -> tuple[torch.Tensor, torch.Tensor]:
    if _warming_up and (reason := routing.obstacle("mask")) is not None:
        raise moegen.Error(f"cannot warm up: {reason}")
    return routing.run()


def _check_rows(hidden_states: torch.Tensor, gating_output: torch.Tensor) -> None:
    if hidden_states.shape[0] != gating_output.shape[0]:
        raise moegen.InputError(
            f"hidden_states has {counted(hidden_states.shape[0], 'row')}, "
            f"and gating_output has {gating_output.shape[0]}"
        )


def fused_topk(
    hidden_states: torch.Tensor,
    gating_output: torch.Tensor,
    topk: int,
    renormalize: bool,
    indices_type: torch.dtype | None = None,
    scoring_func: str = "softmax",
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Returns weights, ids and token_expert_indices. The last is shared between calls: do not write to it."""
    _check_rows(hidden_states, gating_output)
    mask = _rules.padding_mask(gating_output)
    routing = _rules.plain(gating_output, topk, scoring_func, renormalize, ids_dtype=indices_type, is_padding=mask)
    weights, ids = _run(routing)
    return weights, ids, token_expert_indices(ids.shape[0], topk, ids.device)


def fused_topk_bias(
    hidden_states: torch.Tensor,
    gating_output: torch.Tensor,
    scoring_func: str,
    e_score_correction_bias: torch.Tensor | None,
    topk: int,
    renormalize: bool,
    indices_type: torch.dtype | None = None,
    input_tokens: torch.Tensor | None = None,
    hash_indices_table: torch.Tensor | None = None,
    routed_scaling_factor: float = 1.0,
    bias_vl: torch.Tensor | None = None,
    image_sentinel_lo: int = 0,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns weights and ids. The hash table and bias_vl count only with sqrtsoftplus."""
    _check_rows(hidden_states, gating_output)
    routing = _rules.biased(
        gating_output,
        topk,
        scoring_func,
        renormalize,
        hash_indices_table,
        bias_vl,
        bias=e_score_correction_bias,
        token_ids=input_tokens,
        image_token_lo=image_sentinel_lo,
        scale=routed_scaling_factor,
        ids_dtype=indices_type,
        is_padding=_rules.padding_mask(gating_output),
    )
    return _run(routing)


def grouped_topk(
    hidden_states: torch.Tensor,
    gating_output: torch.Tensor,
    topk: int,
    renormalize: bool,
    num_expert_group: int = 0,
    topk_group: int = 0,
    scoring_func: str = "softmax",
    routed_scaling_factor: float = 1.0,
    e_score_correction_bias: torch.Tensor | None = None,
    is_padding: torch.Tensor | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns weights and ids. A group's value is its best two keys with a bias, and its best score without."""
    _check_rows(hidden_states, gating_output)
    routing = _rules.grouped(
        gating_output,
        topk,
        scoring_func,
        renormalize,
        e_score_correction_bias,
        groups=num_expert_group,
        groups_kept=topk_group,
        scale=routed_scaling_factor,
        is_padding=is_padding,
    )
    return _run(routing)


def dsv4_topk(
    gating_output: torch.Tensor,
    correction_bias: torch.Tensor,
    indices_dtype: torch.dtype,
    routed_scaling_factor: float,
    is_padding: torch.Tensor | None = None,
    input_ids: torch.Tensor | None = None,
    bias_vl: torch.Tensor | None = None,
    image_sentinel_lo: int = 0,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the renormalised weights and the ids of six experts, scored by sqrtsoftplus."""
    routing = Routing(
        gating_output,
        _DSV4_TOP_K,
        "sqrtsoftplus",
        renormalize=True,
        bias=correction_bias,
        bias_vl=bias_vl,
        token_ids=input_ids,
        image_token_lo=image_sentinel_lo,
        scale=routed_scaling_factor,
        ids_dtype=indices_dtype,
        is_padding=is_padding,
    )
    return _run(routing)


def _can_use(rule: Callable[..., Routing], logits: torch.Tensor, topk: int, score: str, **more: Any) -> bool:
    try:
        return logits.is_cuda and rule(logits, topk, score, True, **more).is_valid()
    except moegen.Error:
        return False


def can_use_fused_topk(gating_output: torch.Tensor, topk: int, scoring_func: str = "softmax") -> bool:
    """Whether fused_topk takes these. No can_use function compiles, allocates or launches anything."""
    return _can_use(_rules.plain, gating_output, topk, scoring_func)


def can_use_fused_topk_bias(gating_output: torch.Tensor, topk: int, scoring_func: str) -> bool:
    """Whether fused_topk_bias takes these."""
    return _can_use(_rules.biased, gating_output, topk, scoring_func)


def can_use_grouped_topk(
    gating_output: torch.Tensor, topk: int, num_expert_group: int, topk_group: int, scoring_func: str = "softmax"
) -> bool:
    """Whether grouped_topk takes these."""
    return _can_use(
        _rules.grouped, gating_output, topk, scoring_func, bias=None, groups=num_expert_group, groups_kept=topk_group
    )


def can_use_dsv4_topk(
    gating_output: torch.Tensor,
    correction_bias: torch.Tensor | None,
    topk: int,
    renormalize: bool,
    indices_dtype: torch.dtype,
) -> bool:
    """Whether dsv4_topk computes this router. Unlike vLLM's, it takes any number of experts and 16-bit logits."""
    return (
        topk == _DSV4_TOP_K
        and renormalize
        and correction_bias is not None
        and correction_bias.shape == gating_output.shape[1:]
        and correction_bias.is_contiguous()
        and _can_use(_rules.biased, gating_output, topk, "sqrtsoftplus", ids_dtype=indices_dtype)
    )
