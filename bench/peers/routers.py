"""The engines' routers."""

import functools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from unittest import mock

import torch

from bench.harness.contender import Contender, Launch, Routes
from bench.harness.inputs import TORCH_DTYPES, Inputs, empty
from bench.harness.results import REQUIRED_PEER
from bench.models import Model, ModelCell
from bench.peers.pdl import AS_BUILT, loader_for_pdl_setting, with_and_without_pdl

VLLM_TOPK_OPS = {"softmax": "topk_softmax", "sigmoid": "topk_sigmoid", "sqrtsoftplus": "topk_hash_softplus_sqrt"}


def router_peers(model: Model) -> list[Contender]:
    """Those that support the model."""
    contenders = with_and_without_pdl(REQUIRED_PEER, _sglang, triton_only=False)
    if _sglang_prefers_cuda(model):
        contenders += with_and_without_pdl(f"{REQUIRED_PEER}/triton", _sglang, triton_only=True)
    if model.groups == 1:
        contenders.append(Contender(f"vllm.{VLLM_TOPK_OPS[model.score]}", AS_BUILT, _vllm_topk))
    if model.score == "sqrtsoftplus" and model.top_k == 6 and model.renormalize:
        contenders += with_and_without_pdl("vllm.dsv4_topk", _vllm_dsv4_topk)
    if model.score == "sigmoid":
        contenders.append(Contender("vllm.grouped_topk", AS_BUILT, _vllm_grouped_topk))
    if model.score == "sigmoid" and model.experts <= 384 and model.top_k <= 8 and model.renormalize:
        contenders += with_and_without_pdl("flashinfer.fused_topk_deepseek", _flashinfer, backend="default")
        if model.groups > 1:
            contenders += with_and_without_pdl("flashinfer.fused_topk_deepseek/cake", _flashinfer, backend="cake")
    return contenders


def _sglang_prefers_cuda(model: Model) -> bool:
    """Where moe_fused_gate picks a CUDA kernel, its Triton one is timed too, since either may be faster."""
    return model.experts >= 128 and model.experts % 32 == 0


def _empty_output(cell: ModelCell, dtype: torch.dtype) -> torch.Tensor:
    return empty((cell.rows, cell.model.top_k), dtype)


@contextmanager
def _sglang(cell: ModelCell, inputs: Inputs, *, pdl: bool, triton_only: bool) -> Iterator[Launch]:
    gate = import_module("sglang.kernels.ops.moe.moe_fused_gate")
    cuda_loaders = {gate.moe_route_warp: "_jit_route_warp_module", gate.moe_route_radix: "_jit_route_radix_module"}
    with ExitStack() as patches:
        for module in (gate, *cuda_loaders):
            patches.enter_context(mock.patch.object(module, "is_arch_support_pdl", lambda: pdl))
        for module, name in cuda_loaders.items():
            patches.enter_context(mock.patch.object(module, name, loader_for_pdl_setting(getattr(module, name), pdl)))
            if triton_only:
                patches.enter_context(mock.patch.object(module, "covered", lambda *_: False))
        yield functools.partial(
            gate.moe_fused_gate,
            bias=inputs.fixed.get("bias"),
            topk=cell.model.top_k,
            scoring_func=cell.model.score,
            renormalize=cell.model.renormalize,
            routed_scaling_factor=cell.model.scale,
            apply_routed_scaling_factor_on_output=cell.model.scale != 1.0,
            num_expert_group=cell.model.groups,
            topk_group=cell.model.groups_kept,
        )


@contextmanager
def _vllm_topk(cell: ModelCell, inputs: Inputs) -> Iterator[Launch]:
    model, bias = cell.model, inputs.fixed.get("bias")
    topk = getattr(import_module("vllm._custom_ops"), VLLM_TOPK_OPS[model.score])
    weights, ids = _empty_output(cell, torch.float32), _empty_output(cell, torch.int32)
    token_expert_indices = _empty_output(cell, torch.int32)
    options = {"e_score_correction_bias": bias, "routed_scaling_factor": model.scale} if model.has_bias else {}

    def launch(logits: torch.Tensor) -> Routes:
        topk(weights, ids, token_expert_indices, logits, model.renormalize, **options)
        return weights, ids

    yield launch


@contextmanager
def _vllm_grouped_topk(cell: ModelCell, inputs: Inputs) -> Iterator[Launch]:
    sigmoid_scoring = 1
    yield functools.partial(
        import_module("vllm._custom_ops").grouped_topk,
        num_expert_group=cell.model.groups,
        topk_group=cell.model.groups_kept,
        topk=cell.model.top_k,
        renormalize=cell.model.renormalize,
        routed_scaling_factor=cell.model.scale,
        bias=inputs.fixed.get("bias"),
        scoring_func=sigmoid_scoring,
    )


@contextmanager
def _vllm_dsv4_topk(cell: ModelCell, inputs: Inputs, *, pdl: bool) -> Iterator[Launch]:
    """vLLM itself sends only f32 here, but the kernel reads bf16 too, which spares it a cast."""
    module = import_module("vllm.model_executor.layers.fused_moe.router.dsv4_topk")
    with mock.patch.object(module.current_platform, "is_arch_support_pdl", lambda: pdl):
        yield functools.partial(
            module.dsv4_topk,
            correction_bias=inputs.fixed.get("bias"),
            indices_dtype=torch.int32,
            routed_scaling_factor=cell.model.scale,
        )


@contextmanager
def _flashinfer(cell: ModelCell, inputs: Inputs, *, pdl: bool, backend: str) -> Iterator[Launch]:
    fused_topk_deepseek = import_module("flashinfer.fused_moe").fused_topk_deepseek
    model = cell.model
    weights, ids = _empty_output(cell, TORCH_DTYPES[cell.dtype]), _empty_output(cell, torch.int32)
    arguments = (inputs.fixed["bias"], model.groups, model.groups_kept, model.top_k, model.scale, weights, ids, pdl)

    def launch(logits: torch.Tensor) -> Routes:
        # Its checks refuse ungrouped models, and "cake" before Blackwell, although the kernels handle both.
        fused_topk_deepseek(logits, *arguments, backend=backend, skip_check=True)
        return weights, ids

    yield launch
