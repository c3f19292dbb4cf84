"""The engines' kernels for the steps around the experts' GEMMs.

Each is given what the step before it leaves. None is charged for zeroing or transposing scales.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

import torch

from bench.harness.contender import Contender, Launch, Tensors, chained
from bench.harness.inputs import Inputs, empty
from bench.models import ModelCell
from bench.peers.pdl import AS_BUILT, with_and_without_pdl
from bench.references.layer import SCALE_GROUP

NORM_EPSILON = 1e-6
ALIGNMENT = 128
FP8 = torch.float8_e4m3fn
VLLM_FP8 = "vllm.model_executor.layers.quantization.utils.fp8_utils"
VLLM_DEEP_GEMM = "vllm.model_executor.layers.fused_moe.deep_gemm_utils"
SGLANG_QUANTIZER = "sglang.kernels.ops.quantization.per_token_group_quant"


def combine_peers(*, with_norm: bool) -> list[Contender]:
    of_vllm = [
        Contender("vllm.ep_gather + add", AS_BUILT, _vllm_gather),
        Contender("vllm.moe_unpermute + add", AS_BUILT, _vllm_unpermute),
    ]
    of_sglang = with_and_without_pdl("sglang.moe_finalize_fuse_shared", _sglang_finalize)
    if not with_norm:
        return of_vllm + of_sglang
    vllm_norm, sglang_norm = norm_peers()
    engines = ((of_vllm, vllm_norm), (of_sglang, sglang_norm))
    return [chained(first, "combined", norm) for sums, norm in engines for first in sums]


def norm_peers() -> tuple[Contender, Contender]:
    """Those of vLLM and of SGLang."""
    return (
        Contender("fused_add_rms_norm", AS_BUILT, functools.partial(_norm, "vllm._custom_ops", "rms_norm")),
        Contender(
            "fused_add_rmsnorm", AS_BUILT, functools.partial(_norm, "sglang.kernels.ops.layernorm.norm", "rmsnorm")
        ),
    )


def dispatch_peers() -> list[Contender]:
    return [
        Contender("vllm.per_token_group_quant_fp8 + ep_scatter", AS_BUILT, _vllm_scatter),
        Contender("sglang.per_token_group_quant + fill_gateup_input", AS_BUILT, _sglang_scatter),
    ]


def activation_peers(slots: int) -> list[Contender]:
    peers = [
        Contender("vllm.silu_and_mul_per_block_quant", AS_BUILT, _vllm_activation),
        Contender("sglang.per_token_group_quant", AS_BUILT, _sglang_activation),
    ]
    # It takes no other row counts.
    if slots % ALIGNMENT == 0:
        peers.append(Contender("vllm.silu_mul_per_token_group_quant_fp8_colmajor", AS_BUILT, _vllm_triton_activation))
    return peers


def _fp8_buffers(rows: int, width: int) -> tuple[torch.Tensor, torch.Tensor]:
    return empty((rows, width), FP8), empty((rows, width // SCALE_GROUP), torch.float32)


@contextmanager
def _vllm_gather(cell: ModelCell, inputs: Inputs) -> Iterator[Launch]:
    gather = import_module(VLLM_DEEP_GEMM).ep_gather
    positions, weights, shared = (inputs.fixed[name] for name in ("positions", "weights", "shared_output"))
    # Only their signs count.
    ids = torch.zeros_like(positions)
    combined = torch.empty_like(shared)

    def launch(rows: torch.Tensor) -> Tensors:
        gather(rows, ids, weights, positions, None, combined)
        return {"combined": combined.add_(shared)}

    yield launch


@contextmanager
def _vllm_unpermute(cell: ModelCell, inputs: Inputs) -> Iterator[Launch]:
    import_module("vllm._custom_ops")
    positions, weights, shared = (inputs.fixed[name] for name in ("positions", "weights", "shared_output"))
    combined = torch.empty_like(shared)

    def launch(rows: torch.Tensor) -> Tensors:
        torch.ops._moe_C.moe_unpermute(rows, weights, positions, None, cell.model.top_k, combined)
        return {"combined": combined.add_(shared)}

    yield launch


@contextmanager
def _sglang_finalize(cell: ModelCell, inputs: Inputs, *, pdl: bool) -> Iterator[Launch]:
    """With PDL it reads the routes before the wait."""
    finalize = import_module("sglang.kernels.ops.moe.moe_finalize_fuse_shared").moe_finalize_fuse_shared
    positions, weights, shared = (inputs.fixed[name] for name in ("positions", "weights", "shared_output"))
    combined = torch.empty_like(shared)
    yield lambda rows: {
        "combined": finalize(rows, positions.flatten(), weights, shared, cell.model.top_k, pdl, combined)
    }


@contextmanager
def _norm(module: str, spelling: str, cell: ModelCell, inputs: Inputs) -> Iterator[Launch]:
    """Both engines work in place, so every launch adds to the residual again."""
    norm = getattr(import_module(module), f"fused_add_{spelling}")
    residual = inputs.fixed["residual"].clone()

    def launch(hidden: torch.Tensor) -> Tensors:
        norm(hidden, residual, inputs.fixed["norm_weights"], NORM_EPSILON)
        return {"normed": hidden, "new_residual": residual}

    yield launch


@contextmanager
def _vllm_scatter(cell: ModelCell, inputs: Inputs) -> Iterator[Launch]:
    """It finds positions of its own, from the ids and their counts."""
    quantize = import_module(VLLM_FP8).per_token_group_quant_fp8
    scatter = import_module(VLLM_DEEP_GEMM).ep_scatter
    m_indices = inputs.fixed["m_indices"]
    ids = m_indices[inputs.fixed["positions"]]
    counts = ids.flatten().bincount(minlength=cell.model.experts).int()
    starts, ends, positions = torch.empty_like(counts), torch.empty_like(counts), torch.empty_like(ids)
    dispatched, scales = _fp8_buffers(len(m_indices), cell.model.hidden)

    def launch(hidden: torch.Tensor) -> Tensors:
        quantized = quantize(hidden, SCALE_GROUP, use_ue8m0=False)
        scatter(*quantized, ids, counts, None, starts, dispatched, scales, ends, positions, use_psum_layout=True)
        return {"dispatched": dispatched, "scales": scales, "positions": positions}

    yield launch


@contextmanager
def _sglang_scatter(cell: ModelCell, inputs: Inputs) -> Iterator[Launch]:
    """Its copy by given positions, which takes one launch fewer than its ep_scatter."""
    quantize = import_module(SGLANG_QUANTIZER).per_token_group_quant
    fill = import_module("sglang.kernels.ops.moe.ep_moe_kernels").fill_gateup_input_triton_kernel[cell.rows,]
    positions, width = inputs.fixed["positions"], cell.model.hidden
    quantized = _fp8_buffers(cell.rows, width)
    dispatched, scales = _fp8_buffers(len(inputs.fixed["m_indices"]), width)
    groups = width // SCALE_GROUP

    def launch(hidden: torch.Tensor) -> Tensors:
        quantize(hidden, *quantized)
        sizes = (cell.model.top_k, width, groups, len(dispatched), groups, 1)
        fill(*quantized, dispatched, scales, positions, positions, *sizes, BLOCK_SIZE=1024)
        return {"dispatched": dispatched, "scales": scales}

    yield launch


def _activation_outputs(inputs: Inputs) -> tuple[torch.Tensor, torch.Tensor]:
    slots, columns = inputs.buffers[0].shape
    return _fp8_buffers(slots, columns // 2)


@contextmanager
def _vllm_activation(cell: ModelCell, inputs: Inputs) -> Iterator[Launch]:
    import_module("vllm._custom_ops")
    output, scales = _activation_outputs(inputs)

    def launch(operand: torch.Tensor) -> Tensors:
        torch.ops._C.silu_and_mul_per_block_quant(output, operand, scales, SCALE_GROUP, None, False)
        return {"output": output, "scales": scales}

    yield launch


@contextmanager
def _vllm_triton_activation(cell: ModelCell, inputs: Inputs) -> Iterator[Launch]:
    activate = import_module(VLLM_FP8).silu_mul_per_token_group_quant_fp8_colmajor
    output, _ = _activation_outputs(inputs)
    yield lambda operand: {"output": output, "scales": activate(operand, output, use_ue8m0=False)[1]}


@contextmanager
def _sglang_activation(cell: ModelCell, inputs: Inputs) -> Iterator[Launch]:
    quantize = import_module(SGLANG_QUANTIZER).per_token_group_quant
    output, scales = _activation_outputs(inputs)

    def launch(operand: torch.Tensor) -> Tensors:
        quantize(operand, output, scales, fuse_silu_and_mul=True)
        return {"output": output, "scales": scales}

    yield launch
