"""Replaces the op under vLLM's moe_align_block_size, which is one name where the function is imported under many."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

import moegen
from moegen._engines import check, kernels, probe
from moegen._engines.check.slots import same_blocks
from moegen._engines.check.tally import Verdict
from moegen._engines.hooks import wrap
from moegen._engines.layer import running
from moegen._engines.parts import Part
from moegen.vllm._align import make_sorter

_PARAMETERS = (
    "topk_ids, num_experts, block_size, sorted_token_ids, experts_ids, num_tokens_post_pad, "
    "expert_map=None, scatter_idx=None"
)

_is_passed_by = contextvars.ContextVar("is_passed_by", default=False)


@contextlib.contextmanager
def vllms_own_sort() -> Iterator[None]:
    token = _is_passed_by.set(True)
    try:
        yield
    finally:
        _is_passed_by.reset(token)


def _blocks(sort: Callable[..., object], ids: torch.Tensor, experts: int, block_size: int) -> list[tuple[int, int]]:
    """Each used place's expert and slot. vLLM's order within an expert varies from run to run."""
    blocks = -(-ids.numel() // block_size) + experts
    out = [ids.new_zeros(length, dtype=torch.int32) for length in (blocks * block_size, blocks, 1)]
    sort(out)
    slots, owners, (used,) = (tensor.tolist() for tensor in out)
    return sorted((owners[place // block_size], slots[place]) for place in range(used))


def _compare(
    engine: Callable[..., None], sorter: moegen.Sorter, like: torch.Tensor, experts: int, block: int, mapping: Any
) -> None:
    ids = probe.skewed_ids(like, experts)
    ours = _blocks(lambda out: sorter(ids, expert_map=mapping, block_size=block, out=out), ids, experts, block)
    if ours != _blocks(lambda out: engine(ids, experts, block, *out, mapping, None), ids, experts, block):
        raise moegen.Error("the engine gives other blocks on a probe batch")


def _judge(
    engine: Callable[..., None], ours: Sequence[torch.Tensor], ids: torch.Tensor, experts: int, block: int, mapping: Any
) -> Verdict:
    theirs = [torch.zeros_like(tensor) for tensor in ours]
    engine(ids, experts, block, *theirs, mapping, None)
    return same_blocks(ids, block, ours, theirs)


def _replace(engine: Callable[..., None]) -> Callable[..., None]:
    # For calls outside any layer. The op is the same for all layers, and so is what its probe finds.
    shared = Part("the sort")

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
        if not torch.compiler.is_compiling() and _is_passed_by.get():
            engine(topk_ids, num_experts, block_size, *out, expert_map, scatter_idx)
            return
        part = shared if torch.compiler.is_compiling() or running.layer is None else running.layer.sort
        key = num_experts, topk_ids.shape[-1], topk_ids.dtype, "none" if expert_map is None else "drop"
        reason: str | None
        if torch.compiler.is_compiling():
            reason = "torch.compile traces it"
        elif scatter_idx is not None:
            reason = "scatter_idx is asked for"
        elif (reason := kernels.obstacle(topk_ids.device, make_sorter, *key)) is None:
            sorter = kernels.kernel(make_sorter, *key)
            call = topk_ids, num_experts, block_size, expert_map
            if (reason := shared.objection(key, topk_ids.device, _compare, engine, sorter, *call)) is None:
                try:
                    workspace = kernels.workspace(sorter, topk_ids)
                    sorter(topk_ids, expert_map=expert_map, block_size=block_size, out=out, workspace=workspace)
                    part.is_ours = True
                    if check.is_on:
                        check.compare("sort", topk_ids, _judge, engine, out, *call)
                    return
                except moegen.InputError as error:  # raised before anything is launched
                    reason = str(error)
        part.leave(reason)
        engine(topk_ids, num_experts, block_size, *out, expert_map, scatter_idx)

    return align


def install() -> None:
    wrap("vllm._custom_ops:moe_align_block_size", _PARAMETERS, _replace)()
