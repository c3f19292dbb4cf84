"""What each of vLLM's routers computes on CUDA. Further keywords go to Routing."""

import sys
from typing import Any

import torch

import moegen
from moegen._engines.routing import Routing

BASE_ROUTER = "vllm.model_executor.layers.fused_moe.router.base_router"


def padding_mask(logits: torch.Tensor) -> torch.Tensor | None:
    """The padding rows of the batch that vLLM is running, if it is running one."""
    routers = sys.modules.get(BASE_ROUTER)
    return None if routers is None else routers.get_moe_padding_mask(logits.shape[0])


def _check_score(scoring_func: str, known: tuple[str, ...]) -> None:
    # Router would take any other text for an expression.
    if scoring_func not in known:
        raise moegen.InputError(f"scoring_func is {scoring_func!r}, and must be one of {', '.join(known)}")


def plain(logits: torch.Tensor, topk: int, scoring_func: str, renormalize: bool, **more: Any) -> Routing:
    _check_score(scoring_func, ("softmax", "sigmoid"))
    return Routing(logits, topk, scoring_func, renormalize, **more)


def biased(
    logits: torch.Tensor,
    topk: int,
    scoring_func: str,
    renormalize: bool,
    table: torch.Tensor | None = None,
    bias_vl: torch.Tensor | None = None,
    **more: Any,
) -> Routing:
    _check_score(scoring_func, ("softmax", "sigmoid", "sqrtsoftplus"))
    # vLLM's other two kernels have no such inputs, and it drops them.
    if scoring_func != "sqrtsoftplus":
        table = bias_vl = None
    return Routing(logits, topk, scoring_func, renormalize, table=table, bias_vl=bias_vl, **more)


def grouped(
    logits: torch.Tensor, topk: int, scoring_func: str, renormalize: bool, bias: torch.Tensor | None, **more: Any
) -> Routing:
    _check_score(scoring_func, ("softmax", "sigmoid"))
    # Router would take None for its default, which is no groups. In vLLM it is an error.
    if None in (more["groups"], more["groups_kept"]):
        raise moegen.InputError("num_expert_group and topk_group must be numbers, not None")
    # With a bias vLLM runs a kernel, which has an epsilon. Its torch code has none.
    return Routing(logits, topk, scoring_func, renormalize, bias=bias, has_epsilon=bias is not None, **more)
