"""Replaces the op under vLLM's moe_align_block_size, which is one name where the function is imported under many."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

import moegen
from moegen._engines import check, kernels, probe
from moegen._engines.check.slots import same_blocks
from moegen._engines.check.tally import Verdict
from moegen._engines.hooks import find, find_function
from moegen._engines.parts import Part
from moegen.vllm._align import make_sorter

_PARAMETERS = (
    "topk_ids, num_experts, block_size, sorted_token_ids, experts_ids, num_tokens_post_pad, "
    "expert_map=None, scatter_idx=None"
)

# The op is not told which layer calls it. This is the sort of the layer that is running, or else one for all others.
_running = [Part("the sort")]


def part_of(runner: Any) -> Part:
    if "moegen_sort" not in vars(runner):
        runner.moegen_sort = Part("the sort", idle="its expert kernel did not call moe_align_block_size")
    part: Part = runner.moegen_sort
    return part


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
    # Few experts get most slots, so that some fill several blocks and others none.
    draws = probe.normal(probe.ROWS, like.shape[-1], seed=0).abs().square() * experts / 8
    ids = (draws.long() % experts).to(like.dtype).to(like.device)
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
        part, out = _running[-1], (sorted_token_ids, experts_ids, num_tokens_post_pad)
        key = num_experts, topk_ids.shape[-1], topk_ids.dtype, "none" if expert_map is None else "drop"
        reason: str | None
        if torch.compiler.is_compiling():
            reason = "torch.compile traces it"
        elif scatter_idx is not None:
            reason = "scatter_idx is asked for"
        elif (reason := kernels.obstacle(topk_ids.device, make_sorter, *key)) is None:
            sorter = kernels.kernel(make_sorter, *key)
            call = topk_ids, num_experts, block_size, expert_map
            # The op is the same for all layers, and so is what its probe finds.
            if (reason := _running[0].objection(key, topk_ids.device, _compare, engine, sorter, *call)) is None:
                try:
                    sorter(topk_ids, expert_map=expert_map, block_size=block_size, out=out)
                    part.is_ours = True
                    if check.is_on:
                        check.compare("sort", topk_ids, _judge, engine, out, *call)
                    return
                except moegen.InputError as error:  # raised before anything is launched
                    reason = str(error)
        part.leave(reason)
        engine(topk_ids, num_experts, block_size, *out, expert_map, scatter_idx)

    return align


def _watch(run_experts: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(run_experts)
    def run(runner: Any, *args: Any, **kwargs: Any) -> Any:
        _running.append(part_of(runner))
        try:
            return run_experts(runner, *args, **kwargs)
        finally:
            _running.pop()

    return run


def install(runner_path: str) -> None:
    engine = find_function("vllm._custom_ops:moe_align_block_size", _PARAMETERS)
    if getattr(engine, "is_moegen", False):
        return
    find(runner_path)._apply_quant_method = _watch(find(f"{runner_path}._apply_quant_method"))
    _running[:] = [Part("the sort")]
    align: Any = _replace(engine)
    align.is_moegen = True
    find("vllm._custom_ops").moe_align_block_size = align
