"""The peers of each stage. Each is imported on first use, so a missing one fails alone."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any
from unittest import mock

import torch

from bench import peers as routers
from bench.around.contender import Contender, Launch, Tensors
from bench.around.inputs import Inputs
from bench.around.workloads import ACTIVATION_WIDTH, COPY, SILU, Activation, Case, Chain
from bench.contender import Bind as BindRouter
from bench.inputs import DEVICE
from bench.peers import AS_BUILT, PDL_VARIANTS, loader_for_pdl_setting
from bench.results import PDL_ON

VLLM_GATES = "vllm.model_executor.kernels.linear.cute_dsl"
SGLANG_GATES = "sglang.kernels.ops.gemm"
SGLANG_MOE = "sglang.kernels.ops.moe"


def peer_contenders(case: Case) -> list[Contender]:
    """For an activation, or a chain of one stage."""
    if isinstance(case, Activation):
        return _activation_peers(case)
    (stage,) = case.stages
    return {"gate": _gate_peers, "route": _route_peers, "sort": _sort_peers}[stage](case)


def _with_and_without_pdl(name: str, bind: Callable[..., Any], **options: object) -> list[Contender]:
    return [Contender(name, variant, functools.partial(bind, pdl=pdl, **options)) for variant, pdl in PDL_VARIANTS]


def _gate_peers(case: Chain) -> list[Contender]:
    """The row limits are the kernels' own, or where their authors found that they stop paying."""
    layer, rows = case.layer, case.rows
    peers = [Contender("cublas", AS_BUILT, _cublas), *_with_and_without_pdl("sglang.tiny_gemm", _sglang_tiny_gemm)]
    if rows <= 8:
        peers += _with_and_without_pdl("sglang.router_gate_matvec", _sglang_matvec)
        peers.append(Contender("sglang.router_gate_matvec_cuda", AS_BUILT, _sglang_matvec_cuda))
    if layer.gate_dtype == "f32":
        if rows <= 8:
            peers.append(Contender("sglang.router_gemv", AS_BUILT, _sglang_gemv))
        if rows <= 32:
            peers += _with_and_without_pdl("vllm.ll_fp32w_gemm", _vllm_f32_gemm)
        return peers
    peers += _with_and_without_pdl("vllm.ll_bf16_gemm", _vllm_bf16_gemm, prefetch=False)
    if rows <= 4:
        # vLLM reads the weights before the PDL wait only for one row, but the same kernel serves four.
        peers.append(
            Contender(
                "vllm.ll_bf16_gemm", f"{PDL_ON}, prefetch", functools.partial(_vllm_bf16_gemm, pdl=True, prefetch=True)
            )
        )
    if rows <= 16 and (layer.hidden, layer.model.experts) == (7168, 256):
        peers += _with_and_without_pdl("flashinfer.dsv3_router_gemm", _flashinfer_gemm)
    return peers


@contextmanager
def _cublas(case: Chain, inputs: Inputs) -> Iterator[Launch]:
    hidden: torch.Tensor = inputs.hidden
    if case.layer.gate_dtype == "f32":
        torch.set_float32_matmul_precision("highest")
        yield lambda weights: {"logits": torch.mm(hidden.float(), weights.T)}
    else:
        yield lambda weights: {"logits": torch.mm(hidden, weights.T, out_dtype=torch.float32)}


@contextmanager
def _sglang_tiny_gemm(case: Chain, inputs: Inputs, *, pdl: bool) -> Iterator[Launch]:
    module = import_module(f"{SGLANG_GATES}.tiny_gemm")
    loaders = {name: loader_for_pdl_setting(getattr(module, name), pdl) for name in ("_jit_module", "_get_module")}
    with mock.patch.multiple(module, is_arch_support_pdl=lambda: pdl, **loaders):
        yield lambda weights: {"logits": module.tiny_gemm_bf16(inputs.hidden, weights, out_dtype=torch.float32)}


@contextmanager
def _sglang_matvec(case: Chain, inputs: Inputs, *, pdl: bool) -> Iterator[Launch]:
    module = import_module(f"{SGLANG_GATES}.router_gate_matvec")
    with mock.patch.object(module, "is_arch_support_pdl", lambda: pdl):
        yield lambda weights: {"logits": module.router_gate_matvec(inputs.hidden, weights)}


@contextmanager
def _sglang_matvec_cuda(case: Chain, inputs: Inputs) -> Iterator[Launch]:
    matvec = import_module(f"{SGLANG_GATES}.router_gate_matvec_cuda").router_gate_matvec_cuda
    yield lambda weights: {"logits": matvec(inputs.hidden, weights)}


@contextmanager
def _sglang_gemv(case: Chain, inputs: Inputs) -> Iterator[Launch]:
    gemv = import_module(f"{SGLANG_GATES}.router_gemv").router_gemv
    yield lambda weights: {"logits": gemv(inputs.hidden, weights)}


@functools.cache
def _instance_for_pdl_setting(kernel_class: Any, pdl: bool, **options: bool) -> Any:
    """An instance keeps its compiled kernels, and not by PDL."""
    return kernel_class(**options)


@contextmanager
def _vllm_bf16_gemm(case: Chain, inputs: Inputs, *, pdl: bool, prefetch: bool) -> Iterator[Launch]:
    module = import_module(f"{VLLM_GATES}.ll_bf16")
    gemm = _instance_for_pdl_setting(module.LLBf16Gemm, pdl, prefetch_pdl_weights=prefetch)
    with mock.patch.object(module, "use_pdl", lambda: pdl):
        yield lambda weights: {"logits": gemm(inputs.hidden, weights)}


@contextmanager
def _vllm_f32_gemm(case: Chain, inputs: Inputs, *, pdl: bool) -> Iterator[Launch]:
    module = import_module(f"{VLLM_GATES}.ll_fp32w")
    gemm = _instance_for_pdl_setting(module.LLFp32WGemm, pdl)
    with mock.patch.object(module, "use_pdl", lambda: pdl):
        yield lambda weights: {"logits": gemm(inputs.hidden, weights)}


@contextmanager
def _flashinfer_gemm(case: Chain, inputs: Inputs, *, pdl: bool) -> Iterator[Launch]:
    gemm = import_module("flashinfer.gemm").mm_M1_16_K7168_N256
    logits = torch.empty((case.rows, case.layer.model.experts), dtype=torch.float32, device=DEVICE)

    def launch(weights: torch.Tensor) -> Tensors:
        gemm(inputs.hidden, weights.T, logits, pdl)
        return {"logits": logits}

    yield launch


def _route_peers(case: Chain) -> list[Contender]:
    return [
        Contender(router.name, router.variant, functools.partial(_router, router.bind))
        for router in routers.peer_contenders(case.layer.model)
    ]


@contextmanager
def _router(bind: BindRouter, case: Chain, inputs: Inputs) -> Iterator[Launch]:
    with bind(case.cell, inputs.bias) as route:
        yield lambda logits: dict(zip(("weights", "ids"), route(logits), strict=True))


def _sort_peers(case: Chain) -> list[Contender]:
    peers = [
        Contender("vllm.moe_align_block_size", AS_BUILT, _vllm_align),
        Contender("sglang.moe_align_block_size", AS_BUILT, _sglang_align),
    ]
    # SGLang's limit, above which the kernel spills.
    if case.rows * case.layer.model.top_k <= 64:
        peers += _with_and_without_pdl("sglang.moe_align_small_numel", _sglang_align_small)
    if case.rows == 1:
        peers += _with_and_without_pdl("sglang.moe_align_single_token", _sglang_align_single_token)
    return peers


def _blocks(sorted_ids: torch.Tensor, expert_ids: torch.Tensor, total: torch.Tensor) -> Tensors:
    return {"sorted_ids": sorted_ids, "expert_ids": expert_ids, "num_tokens_post_pad": total}


@contextmanager
def _vllm_align(case: Chain, inputs: Inputs) -> Iterator[Launch]:
    align = import_module("vllm.model_executor.layers.fused_moe.moe_align_block_size").moe_align_block_size
    yield lambda ids: _blocks(*align(ids, case.block, case.layer.model.experts))


def _sglang_sort_operands(case: Chain) -> tuple[int, Tensors]:
    """SGLang counts one more bucket than there are experts, for the id -1, and fills its output four at a time."""
    slots, buckets = case.rows * case.layer.model.top_k, case.layer.model.experts + 1
    length = slots * case.block if slots < buckets else slots + buckets * (case.block - 1)
    length += -length % 4
    sizes = (length, -(-length // case.block), 1)
    return buckets, _blocks(*(torch.empty(size, dtype=torch.int32, device=DEVICE) for size in sizes))


@contextmanager
def _sglang_align(case: Chain, inputs: Inputs) -> Iterator[Launch]:
    """It takes one launch while the ids fit a thread block, and two from there on."""
    align = import_module(f"{SGLANG_MOE}.moe_align").moe_align_block_size
    buckets, outputs = _sglang_sort_operands(case)
    offsets = torch.empty(buckets + 1, dtype=torch.int32, device=DEVICE)

    def launch(ids: torch.Tensor) -> Tensors:
        align(ids, buckets, case.block, *outputs.values(), offsets, pad_sorted_token_ids=True)
        return outputs

    yield launch


@contextmanager
def _sglang_align_small(case: Chain, inputs: Inputs, *, pdl: bool) -> Iterator[Launch]:
    module = import_module(f"{SGLANG_MOE}.moe_align_small_numel")
    buckets, outputs = _sglang_sort_operands(case)

    def launch(ids: torch.Tensor) -> Tensors:
        module.moe_align_small_numel(ids, buckets, case.block, *outputs.values())
        return outputs

    with mock.patch.object(module, "is_arch_support_pdl", lambda: pdl):
        yield launch


@contextmanager
def _sglang_align_single_token(case: Chain, inputs: Inputs, *, pdl: bool) -> Iterator[Launch]:
    module = import_module(f"{SGLANG_MOE}.moe_align_single_token")
    loader = loader_for_pdl_setting(module._jit_align_single_token_module, pdl)
    with mock.patch.multiple(module, is_arch_support_pdl=lambda: pdl, _jit_align_single_token_module=loader):
        yield lambda ids: _blocks(*module.moe_align_single_token(ids, case.block))


def _activation_peers(case: Activation) -> list[Contender]:
    if case.formula == COPY:
        return [Contender(f"torch.{op}", AS_BUILT, functools.partial(_copy, op)) for op in ("copy_", "neg", "add")]
    if case.formula == SILU and case.valid_rows is None:
        return [Contender("vllm.silu_and_mul", AS_BUILT, _vllm_silu)]
    return []


@contextmanager
def _vllm_silu(case: Activation, inputs: Inputs) -> Iterator[Launch]:
    import_module("vllm._custom_ops")
    output = inputs.buffers[0].new_empty((case.rows, ACTIVATION_WIDTH))

    def launch(operand: torch.Tensor) -> Tensors:
        torch.ops._C.silu_and_mul(output, operand)
        return {"output": output}

    yield launch


@contextmanager
def _copy(op: str, case: Activation, inputs: Inputs) -> Iterator[Launch]:
    """`add` reads twice what it writes, as an activation does. The others split the same bytes evenly."""
    size = case.rows * ACTIVATION_WIDTH
    output = inputs.buffers[0].new_empty(size if op == "add" else size * 3 // 2)

    def launch(operand: torch.Tensor) -> Tensors:
        source = operand.view(-1)
        if op == "add":
            torch.add(source[:size], source[size:], out=output)
        elif op == "neg":
            torch.neg(source[: len(output)], out=output)
        else:
            output.copy_(source[: len(output)])
        return {"output": output}

    yield launch
