"""Replaces the op under vLLM's moe_align_block_size, which is one name where the function is imported under many."""

import functools

import torch
from vllm import _custom_ops

import moegen
from moegen._engines import kernels
from moegen._engines.fallback import leave_to_engine
from moegen.vllm._align import make_sorter


def install() -> None:
    engine = _custom_ops.moe_align_block_size
    if getattr(engine, "is_moegen", False):
        return

    @functools.wraps(engine)
    def align(
        topk_ids: torch.Tensor,
        num_experts: int,
        block_size: int,
        sorted_token_ids: torch.Tensor,
        experts_ids: torch.Tensor,
        num_tokens_post_pad: torch.Tensor,
        expert_map: torch.Tensor | None = None,
        scatter_idx: torch.Tensor | None = None,
    ) -> None:
        out = sorted_token_ids, experts_ids, num_tokens_post_pad
        key = num_experts, topk_ids.shape[-1], topk_ids.dtype, "none" if expert_map is None else "drop"
        reason: str | None
        if torch.compiler.is_compiling():
            reason = "torch.compile traces it"
        elif scatter_idx is not None:
            reason = "scatter_idx is asked for"
        elif (reason := kernels.obstacle(topk_ids.device, make_sorter, *key)) is None:
            try:
                kernels.kernel(make_sorter, *key)(topk_ids, expert_map=expert_map, block_size=block_size, out=out)
                return
            except moegen.InputError as error:  # raised before anything is launched
                reason = str(error)
        leave_to_engine("the sort", reason)
        engine(topk_ids, num_experts, block_size, *out, expert_map, scatter_idx)

    align.is_moegen = True  # type: ignore[attr-defined]
    _custom_ops.moe_align_block_size = align
