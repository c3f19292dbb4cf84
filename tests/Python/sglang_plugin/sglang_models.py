"""SGLang's own model classes at a small size. Their attention is left out, and their kernels are torch code."""

import functools
import importlib
from types import SimpleNamespace

import pytest
import torch
import transformers
from engine_checks import normal
from expert_stand_ins import (
    FP8,
    SIZE,
    WIDTH,
    add_and_norm,
    align_in_python,
    blocked_gemm,
    quantize,
    randomize,
    silu_and_mul,
)
from sglang_fixtures import EXPERTS, TOP_K, topk

# isort: split

from sglang.kernels.ops.moe import fused_moe_triton_kernels
from sglang.srt import runtime_context
from sglang.srt.layers import layernorm
from sglang.srt.layers.moe.moe_runner.triton import TritonMoeQuantInfo
from sglang.srt.layers.moe.moe_runner.triton_utils import fused_moe
from sglang.srt.layers.moe.moe_runner.triton_utils.moe_align_block_size import moe_align_block_size
from sglang.srt.model_executor.forward_batch_info import ForwardBatch, ForwardMode

BF16 = torch.bfloat16
_SHAPE = {"hidden_size": SIZE, "moe_intermediate_size": WIDTH, "num_experts_per_tok": TOP_K}
_SHAPE |= {"num_attention_heads": 2, "num_key_value_heads": 2, "vocab_size": 64, "max_position_embeddings": 64}
_GROUPED = {"n_routed_experts": EXPERTS, "n_group": 4, "topk_group": 2, "first_k_dense_replace": 0}
_GROUPED |= {"routed_scaling_factor": 2.5}
# The file, the model's class, the config's class and its fields.
FAMILIES = {
    "qwen3": ("qwen3_moe", "Qwen3MoeModel", "Qwen3MoeConfig", {"num_experts": EXPERTS, "norm_topk_prob": True}),
    "deepseek": (
        "deepseek_v2",
        "DeepseekV2Model",
        "DeepseekV3Config",
        _GROUPED | {"topk_method": "noaux_tc", "scoring_func": "sigmoid", "moe_layer_freq": 1},
    ),
    "glm": ("glm4_moe", "Glm4MoeModel", "Glm4MoeConfig", _GROUPED),
    "afmoe": (
        "afmoe",
        "AfmoeModel",
        "AfmoeConfig",
        {"num_experts": EXPERTS, "num_dense_layers": 0, "score_func": "sigmoid", "route_scale": 2.5},
    ),
    "mixtral": ("mixtral", "MixtralModel", "MixtralConfig", {"num_local_experts": EXPERTS, "intermediate_size": WIDTH}),
}


def _group(size=1):
    group = SimpleNamespace(world_size=size, rank_in_group=0, is_first_rank=True, is_last_rank=True, unique_name="one")
    group.all_reduce = lambda rows: rows
    return group


@pytest.fixture
def expert_kernels(monkeypatch, launches, torch_only):
    """Gives the GEMMs' configuration, which a test may change."""
    settings = SimpleNamespace(is_sorted=False)

    def gemm(rows, experts, _, out, scales, *more, use_fp8_w8a8, c_sorted=False, a_use_tma=False, **__):
        weights, _, *blocks, is_weighted, top_k, config = more[2:]
        if use_fp8_w8a8 and rows.dtype is not FP8:
            rows, scales = fused_moe_triton_kernels.sglang_per_token_group_quant_fp8(rows, 128)
        launches.append("GEMM")
        weights, size = weights if is_weighted else torch.ones_like(weights), config["BLOCK_SIZE_M"]
        blocked_gemm(rows, scales, experts, out, weights, blocks, top_k, size, in_sorted=a_use_tma, out_sorted=c_sorted)

    def configure(
        w1_shape, w2_shape, top_k, dtype, M, is_marlin=False, block_shape=None, per_channel_quant=False,  # noqa: N803
        return_down_config=False,
    ):  # fmt: skip
        config = {"BLOCK_SIZE_M": 4 if M < 20 else 8}
        return (config, (config | {"USE_TMA": settings.is_sorted}, None)) if return_down_config else config

    @functools.wraps(moe_align_block_size)
    def align(ids, size, experts):
        launches.append("align")
        length = ids.numel() + (experts + 1) * (size - 1)
        out = [torch.empty(count, dtype=torch.int32) for count in (length, -(-length // size), 1)]
        align_in_python(ids + 1, experts + 1, size, *out)
        return out[0], out[1] - 1, out[2]

    def silu(
        input, out=None, expert_ids=None, expert_step=1, *, sorted_token_ids=None, num_tokens_post_padded=None,  # noqa: A002
        num_valid_tokens=0,
    ):  # fmt: skip
        launches.append("silu")
        return silu_and_mul(input) if out is None else out.copy_(silu_and_mul(input))

    def norm(layer, rows, residual=None, post_residual_addition=None, quant_linear=None):
        launches.append("norm")
        assert type(rows) is torch.Tensor  # as a kernel that is called through its own bindings needs
        normed, total = add_and_norm(rows, residual, layer.weight, layer.variance_epsilon)
        return normed if residual is None else (rows.copy_(normed), residual.copy_(total))

    add_up = launches.of("sum", lambda outputs, out, scale: out.copy_(scale * outputs.float().sum(1)))
    groups = launches.of("fp8", lambda rows, *_, **__: quantize(rows))
    for holder, name, value in (
        (fused_moe, "_is_cuda", True),
        (fused_moe, "_moe_support_tma", lambda: True),
        (fused_moe, "is_arch_support_pdl", lambda: True),
        # These ops have no kernel for the CPU.
        (fused_moe, "inplace_fused_experts", _in_place),
        (fused_moe, "outplace_fused_experts", _out_of_place),
        (fused_moe, "invoke_fused_moe_kernel", gemm),
        (fused_moe, "try_get_optimal_moe_config", configure),
        (fused_moe, "moe_align_block_size", align),
        (fused_moe, "silu_and_mul", silu),
        (fused_moe, "moe_sum_reduce", add_up),
        (fused_moe, "moe_sum_reduce_triton", add_up),
        (fused_moe, "per_token_group_quant", groups),
        (fused_moe_triton_kernels, "sglang_per_token_group_quant_fp8", groups),
        (layernorm.RMSNorm, "forward_native", norm),
        (topk.TopK, "forward_native", topk.TopK.forward_cuda),
        (topk, "fused_topk", _softmax_top_k),
    ):
        monkeypatch.setattr(holder, name, value, raising=False)
    torch.set_default_dtype(BF16)
    one = {f"{name}_group": _group() for name in ("tp", "pp", "attn_tp", "attn_cp", "moe_tp", "moe_ep", "moe_dp")}
    one |= {f"{name}_rank": 0 for name in ("tp", "pp", "attn_tp", "attn_cp", "attn_dp", "moe_tp", "moe_ep", "moe_dp")}
    with runtime_context.get_parallel().override(**one):
        yield settings
    torch.set_default_dtype(torch.float32)


def _in_place(*args, **kwargs):
    fused_moe.fused_experts_impl(*args[:7], True, *args[7:22], False, *args[22:], **kwargs)


def _out_of_place(*args, **kwargs):
    return fused_moe.fused_experts_impl(*args[:7], False, *args[7:], **kwargs)


def _softmax_top_k(gating_output, topk, renormalize, **_):
    weights, ids = gating_output.float().softmax(1).sort(descending=True, stable=True)
    weights, ids = weights[:, :topk], ids[:, :topk].int()
    return weights / (weights.sum(1, keepdim=True) if renormalize else 1), ids


def _triton_experts(layer, fp8, rank):
    """In place of a quantisation method, which would ask for a GPU."""
    weights = [each.data.to(FP8) if fp8 else each.data for each in (layer.w13_weight, layer.w2_weight)]
    if rank is not None:
        weights, ids = [each[rank::2].contiguous() for each in weights], torch.arange(EXPERTS + 1, dtype=torch.int32)
        layer.dispatcher.local_expert_mapping = torch.where((ids % 2 == rank) & (ids < EXPERTS), ids // 2, -1)
        layer.moe_runner_config.num_local_experts = EXPERTS // 2
    info = TritonMoeQuantInfo(*weights, use_fp8_w8a8=fp8, block_shape=[128, 128] if fp8 else None)
    runner = layer.quant_method.runner
    layer.run_moe_core = lambda dispatch_output: runner.run(dispatch_output, info)


def model_of(family, patch, fp8=False, layers=2, rank=None):
    """`rank` is this one's of two, which share out the experts."""
    file, kind, config, fields = FAMILIES[family]
    module = importlib.import_module(f"sglang.srt.models.{file}")
    config = getattr(transformers, config)(**_SHAPE | fields, num_hidden_layers=layers)
    config.architectures = [kind]
    patch.setattr(module, "_is_cuda", False, raising=False)
    patch.setattr(module, "get_rope_wrapper" if family == "deepseek" else "get_rope", lambda *_, **__: None)
    model = randomize(getattr(module, kind)(config))
    # So that the scale is applied inside the experts, as on a GPU.
    patch.setattr(module, "_is_cuda", True, raising=False)
    for each in model.modules():
        if type(each).__name__ == "FusedMoE":
            _triton_experts(each, fp8, rank)
        elif hasattr(each, "self_attn"):
            each.self_attn.forward = lambda positions, hidden_states, *_, **__: hidden_states.roll(1, 1)
        elif type(each).__name__ == "SiluAndMul":
            each.forward = silu_and_mul
    return model


@torch.no_grad()
def step(model, rows):
    tokens = torch.zeros(rows, dtype=torch.int64)
    batch = ForwardBatch(ForwardMode.DECODE, rows, tokens, tokens, tokens, tokens, rows)
    return model(tokens, tokens, batch, normal(rows, SIZE, seed=rows).to(BF16))
