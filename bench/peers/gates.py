"""The engines' gates, and cuBLAS."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any
from unittest import mock

import torch

from bench.harness.contender import Contender, Launch, Tensors
from bench.harness.inputs import Inputs, empty
from bench.harness.results import PDL_ON
from bench.models import ModelCell
from bench.peers.pdl import AS_BUILT, loader_for_pdl_setting, with_and_without_pdl

VLLM_GATES = "vllm.model_executor.kernels.linear.cute_dsl"
SGLANG_GATES = "sglang.kernels.ops.gemm"
FEW_ROWS = 64


def cublas() -> Contender:
    return Contender("cublas", AS_BUILT, _cublas)


def gate_peers(cell: ModelCell) -> list[Contender]:
    """The row limits are the kernels' own, or where their authors found that they stop paying."""
    model, rows = cell.model, cell.rows
    peers = [cublas()]
    if model.gate_dtype == "f32":
        peers.append(Contender("vllm.bf16x3_router_gemm", AS_BUILT, _vllm_split_gemm))
    if rows > FEW_ROWS:
        return peers
    peers += with_and_without_pdl("sglang.tiny_gemm", _sglang_tiny_gemm)
    if rows <= 8:
        peers += with_and_without_pdl("sglang.router_gate_matvec", _sglang_matvec)
        peers.append(Contender("sglang.router_gate_matvec_cuda", AS_BUILT, _sglang_matvec_cuda))
    if model.gate_dtype == "f32":
        if rows <= 8:
            peers.append(Contender("sglang.router_gemv", AS_BUILT, _sglang_gemv))
        if rows <= 32:
            peers += with_and_without_pdl("vllm.ll_fp32w_gemm", _vllm_f32_gemm)
        return peers
    peers += with_and_without_pdl("vllm.ll_bf16_gemm", _vllm_bf16_gemm, prefetch=False)
    if rows <= 4:
        # vLLM reads the weights before the PDL wait only for one row, but the same kernel serves four.
        peers.append(
            Contender(
                "vllm.ll_bf16_gemm", f"{PDL_ON}, prefetch", functools.partial(_vllm_bf16_gemm, pdl=True, prefetch=True)
            )
        )
    if rows <= 16 and (model.hidden, model.experts) == (7168, 256):
        peers += with_and_without_pdl("flashinfer.dsv3_router_gemm", _flashinfer_gemm)
    return peers


@contextmanager
def _cublas(cell: ModelCell, inputs: Inputs) -> Iterator[Launch]:
    hidden = inputs.fixed["hidden"]
    if cell.model.gate_dtype == "f32":
        torch.set_float32_matmul_precision("highest")
        yield lambda weights: {"gate_logits": torch.mm(hidden.float(), weights.T)}
    else:
        yield lambda weights: {"gate_logits": torch.mm(hidden, weights.T, out_dtype=torch.float32)}


@contextmanager
def _sglang_tiny_gemm(cell: ModelCell, inputs: Inputs, *, pdl: bool) -> Iterator[Launch]:
    module = import_module(f"{SGLANG_GATES}.tiny_gemm")
    loaders = {name: loader_for_pdl_setting(getattr(module, name), pdl) for name in ("_jit_module", "_get_module")}
    with mock.patch.multiple(module, is_arch_support_pdl=lambda: pdl, **loaders):
        yield lambda weights: {
            "gate_logits": module.tiny_gemm_bf16(inputs.fixed["hidden"], weights, out_dtype=torch.float32)
        }


@contextmanager
def _sglang_matvec(cell: ModelCell, inputs: Inputs, *, pdl: bool) -> Iterator[Launch]:
    module = import_module(f"{SGLANG_GATES}.router_gate_matvec")
    with mock.patch.object(module, "is_arch_support_pdl", lambda: pdl):
        yield lambda weights: {"gate_logits": module.router_gate_matvec(inputs.fixed["hidden"], weights)}


@contextmanager
def _sglang_matvec_cuda(cell: ModelCell, inputs: Inputs) -> Iterator[Launch]:
    matvec = import_module(f"{SGLANG_GATES}.router_gate_matvec_cuda").router_gate_matvec_cuda
    yield lambda weights: {"gate_logits": matvec(inputs.fixed["hidden"], weights)}


@contextmanager
def _sglang_gemv(cell: ModelCell, inputs: Inputs) -> Iterator[Launch]:
    gemv = import_module(f"{SGLANG_GATES}.router_gemv").router_gemv
    yield lambda weights: {"gate_logits": gemv(inputs.fixed["hidden"], weights)}


@functools.cache
def _instance_for_pdl_setting(kernel_class: Any, pdl: bool, **options: bool) -> Any:
    """An instance keeps its compiled kernels, and not by PDL."""
    return kernel_class(**options)


@contextmanager
def _vllm_bf16_gemm(cell: ModelCell, inputs: Inputs, *, pdl: bool, prefetch: bool) -> Iterator[Launch]:
    module = import_module(f"{VLLM_GATES}.ll_bf16")
    gemm = _instance_for_pdl_setting(module.LLBf16Gemm, pdl, prefetch_pdl_weights=prefetch)
    with mock.patch.object(module, "use_pdl", lambda: pdl):
        yield lambda weights: {"gate_logits": gemm(inputs.fixed["hidden"], weights)}


@contextmanager
def _vllm_f32_gemm(cell: ModelCell, inputs: Inputs, *, pdl: bool) -> Iterator[Launch]:
    module = import_module(f"{VLLM_GATES}.ll_fp32w")
    gemm = _instance_for_pdl_setting(module.LLFp32WGemm, pdl)
    with mock.patch.object(module, "use_pdl", lambda: pdl):
        yield lambda weights: {"gate_logits": gemm(inputs.fixed["hidden"], weights)}


@contextmanager
def _vllm_split_gemm(cell: ModelCell, inputs: Inputs) -> Iterator[Launch]:
    gemm = import_module("vllm.model_executor.layers.fused_moe.router.bf16x3_router_gemm_sm90").bf16x3_router_gemm
    yield lambda weights: {"gate_logits": gemm(inputs.fixed["hidden"], weights)}


@contextmanager
def _flashinfer_gemm(cell: ModelCell, inputs: Inputs, *, pdl: bool) -> Iterator[Launch]:
    gemm = import_module("flashinfer.gemm").mm_M1_16_K7168_N256
    logits = empty((cell.rows, cell.model.experts), torch.float32)

    def launch(weights: torch.Tensor) -> Tensors:
        gemm(inputs.fixed["hidden"], weights.T, logits, pdl)
        return {"gate_logits": logits}

    yield launch
