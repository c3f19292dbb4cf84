"""Runs SGLang's select_experts for a comparison, so that it leaves no trace."""

import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import Any

import torch
from sglang.srt.layers.moe import topk
from sglang.srt.model_executor.forward_context import set_forward_context


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """What runs here is no part of the running batch, nor of the recorded load."""
    previous = set_forward_context(None)
    try:
        with topk.get_global_expert_distribution_recorder().disable_this_region():
            yield
    finally:
        set_forward_context(previous)


def select_unobserved(
    engine: Callable[..., Any], hidden: torch.Tensor, logits: torch.Tensor, config: Any, options: dict[str, Any]
) -> Any:
    twin = copy.copy(config)
    twin.allow_routed_experts_capture = False
    # SGLang's kernel for these scores insists on a bias.
    if twin.correction_bias is None and twin.scoring_func != "softmax" and not twin.use_grouped_topk:
        twin.correction_bias = torch.zeros_like(logits[0], dtype=torch.float32)
    with unobserved():
        return engine(hidden, logits, twin, **options)
