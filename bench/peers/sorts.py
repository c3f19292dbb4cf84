"""The engines' sorts."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from unittest import mock

import torch

from bench.harness.contender import Contender, Launch, Tensors
from bench.harness.inputs import Inputs, empty
from bench.models import ModelCell
from bench.peers.pdl import AS_BUILT, loader_for_pdl_setting, with_and_without_pdl

SGLANG_MOE = "sglang.kernels.ops.moe"


def sort_peers(cell: ModelCell) -> list[Contender]:
    peers = [
        Contender("vllm.moe_align_block_size", AS_BUILT, _vllm_align),
        Contender("sglang.moe_align_block_size", AS_BUILT, _sglang_align),
    ]
    if cell.rows * cell.model.top_k <= 1024:
        peers.append(Contender("sglang.moe_align_single_cta", AS_BUILT, _sglang_align_in_one_block))
    # SGLang's limit, above which the kernel spills.
    if cell.rows * cell.model.top_k <= 64:
        peers += with_and_without_pdl("sglang.moe_align_small_numel", _sglang_align_small)
    if cell.rows == 1:
        peers += with_and_without_pdl("sglang.moe_align_single_token", _sglang_align_single_token)
    return peers


def triton_kernels_routing() -> Contender:
    """A softmax router and a ragged sort in one. It gives no ids, and orders a row's slots by expert."""
    return Contender("triton_kernels.routing", AS_BUILT, _triton_kernels_routing)


@contextmanager
def _triton_kernels_routing(cell: ModelCell, inputs: Inputs) -> Iterator[Launch]:
    import_module("vllm.utils.import_utils").import_triton_kernels()
    routing = import_module("triton_kernels.routing").routing

    def launch(logits: torch.Tensor) -> Tensors:
        data, gather, _ = routing(logits, cell.model.top_k)
        offsets = data.expt_data.token_offs_raw
        return {
            "counts": data.expt_hist,
            "offsets": offsets,
            "scatter": gather.src_indx,
            "sorted_weights": data.gate_scal,
        }

    yield launch


def _blocks(sorted_ids: torch.Tensor, expert_ids: torch.Tensor, total: torch.Tensor) -> Tensors:
    return {"sorted_ids": sorted_ids, "expert_ids": expert_ids, "num_tokens_post_pad": total}


@contextmanager
def _vllm_align(cell: ModelCell, inputs: Inputs) -> Iterator[Launch]:
    align = import_module("vllm.model_executor.layers.fused_moe.moe_align_block_size").moe_align_block_size
    yield lambda ids: _blocks(*align(ids, cell.block, cell.model.experts))


def _sglang_sort_operands(cell: ModelCell) -> tuple[int, Tensors]:
    """SGLang counts one more bucket than there are experts, for the id -1, and fills its output four at a time."""
    slots, buckets = cell.rows * cell.model.top_k, cell.model.experts + 1
    length = slots * cell.block if slots < buckets else slots + buckets * (cell.block - 1)
    length += -length % 4
    sizes = (length, -(-length // cell.block), 1)
    return buckets, _blocks(*(empty(size, torch.int32) for size in sizes))


@contextmanager
def _sglang_align(cell: ModelCell, inputs: Inputs) -> Iterator[Launch]:
    """It takes one launch while the ids fit a thread block, and two from there on."""
    align = import_module(f"{SGLANG_MOE}.moe_align").moe_align_block_size
    buckets, outputs = _sglang_sort_operands(cell)
    offsets = empty(buckets + 1, torch.int32)

    def launch(ids: torch.Tensor) -> Tensors:
        align(ids, buckets, cell.block, *outputs.values(), offsets, pad_sorted_token_ids=True)
        return outputs

    yield launch


@contextmanager
def _sglang_align_in_one_block(cell: ModelCell, inputs: Inputs) -> Iterator[Launch]:
    align = import_module(f"{SGLANG_MOE}.moe_align").moe_align_single_cta
    buckets, outputs = _sglang_sort_operands(cell)

    def launch(ids: torch.Tensor) -> Tensors:
        align(ids, buckets, cell.block, *outputs.values(), pad_sorted_token_ids=True)
        return outputs

    yield launch


@contextmanager
def _sglang_align_small(cell: ModelCell, inputs: Inputs, *, pdl: bool) -> Iterator[Launch]:
    module = import_module(f"{SGLANG_MOE}.moe_align_small_numel")
    buckets, outputs = _sglang_sort_operands(cell)

    def launch(ids: torch.Tensor) -> Tensors:
        module.moe_align_small_numel(ids, buckets, cell.block, *outputs.values())
        return outputs

    with mock.patch.object(module, "is_arch_support_pdl", lambda: pdl):
        yield launch


@contextmanager
def _sglang_align_single_token(cell: ModelCell, inputs: Inputs, *, pdl: bool) -> Iterator[Launch]:
    module = import_module(f"{SGLANG_MOE}.moe_align_single_token")
    loader = loader_for_pdl_setting(module._jit_align_single_token_module, pdl)
    with mock.patch.multiple(module, is_arch_support_pdl=lambda: pdl, _jit_align_single_token_module=loader):
        yield lambda ids: _blocks(*module.moe_align_single_token(ids, cell.block))
