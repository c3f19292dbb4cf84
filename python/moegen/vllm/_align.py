"""vLLM's moe_align_block_size."""

import torch

import moegen
from moegen._engines import kernels

_MOST_BLOCK_SIZE = 65536


def make_sorter(experts: int, columns: int, ids_dtype: torch.dtype, sort_map: str) -> moegen.Sorter:
    return moegen.Sorter(sort="blocks", experts=experts, top_k=columns, ids_dtype=ids_dtype, sort_map=sort_map)


def moe_align_block_size(
    topk_ids: torch.Tensor,
    block_size: int,
    num_experts: int,
    expert_map: torch.Tensor | None = None,
    pad_sorted_ids: bool = False,
    ignore_invalid_experts: bool = False,
    return_scatter_idx: bool = False,
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Returns sorted_ids, expert_ids and num_tokens_post_pad, as long as vLLM's. There is no scatter_idx."""
    if return_scatter_idx:
        raise moegen.InputError("return_scatter_idx must be False: use vLLM's own function for scatter_idx")
    sort_map = "none" if expert_map is None else "drop" if ignore_invalid_experts else "mark"
    sorter = kernels.kernel(make_sorter, num_experts, topk_ids.shape[-1], topk_ids.dtype, sort_map)
    slots = topk_ids.numel()
    length = slots + min(slots, num_experts) * (block_size - 1)
    if pad_sorted_ids and block_size > 0:
        length += -length % block_size
    sorted_ids, expert_ids, total = sorter(topk_ids, expert_map=expert_map, block_size=block_size, sorted_length=length)
    return sorted_ids, expert_ids, total


def can_use_moe_align_block_size(topk_ids: torch.Tensor, block_size: int, num_experts: int) -> bool:
    """Whether moe_align_block_size takes these."""
    return (
        topk_ids.is_cuda
        and topk_ids.dim() == 2
        and topk_ids.is_contiguous()
        and 1 <= block_size <= _MOST_BLOCK_SIZE
        and kernels.is_valid(make_sorter, num_experts, topk_ids.shape[1], topk_ids.dtype, "none")
    )
