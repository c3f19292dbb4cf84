"""Small models of vLLM's own layers, whose kernels are torch code."""

import pytest
import torch
from engine_checks import normal
from expert_stand_ins import FP8, SIZE, WIDTH, blocked_gemm, quantize, randomize, silu_and_mul
from vllm_fixtures import EXPERTS, GROUPED, TOP_K, align_in_python, worker_with

# isort: split

from vllm import _custom_ops
from vllm.compilation.decorators import support_torch_compile
from vllm.config import get_current_vllm_config
from vllm.forward_context import get_forward_context, set_forward_context
from vllm.model_executor.layers.fused_moe import config as moe_config
from vllm.model_executor.layers.fused_moe import modular_kernel, utils
from vllm.model_executor.layers.fused_moe.experts import triton_moe
from vllm.model_executor.layers.fused_moe.layer import FusedMoEFactory
from vllm.model_executor.layers.fused_moe.router.gate_linear import GateLinear
from vllm.model_executor.layers.fused_moe.runner import moe_runner
from vllm.model_executor.layers.layernorm import RMSNorm
from vllm.platforms import current_platform
from vllm.v1.worker import workspace

BF16 = torch.bfloat16


@pytest.fixture
def expert_kernels(monkeypatch, load_plugin, launches):
    def gemm(rows, experts, out, scales, _, weights, *blocks_and_more, **__):
        *blocks, is_weighted, top_k, config = blocks_and_more
        weights = weights if is_weighted else torch.ones(out.shape[:2])
        blocked_gemm(rows, scales, experts, out, weights, blocks, top_k, config["BLOCK_SIZE_M"])

    def add_up(outputs, out, ids=None, expert_map=None):
        if expert_map is not None:
            outputs = outputs.masked_fill(((expert_map[ids] < 0) | (ids < 0))[:, :, None], 0)
        out.copy_(outputs.float().sum(1))

    def silu_in_fp8(input, group_size, quant_dtype, scale_ub=None, is_scale_transposed=False):  # noqa: A002
        launches.append("silu+fp8")
        return quantize(silu_and_mul(input))

    def align(
        topk_ids, num_experts, block_size, sorted_token_ids, experts_ids, num_tokens_post_pad, expert_map=None,
        scatter_idx=None,
    ):  # fmt: skip
        launches.append("align")
        mapped = topk_ids if expert_map is None else expert_map[topk_ids].masked_fill(topk_ids < 0, -1)
        align_in_python(mapped, num_experts, block_size, sorted_token_ids, experts_ids, num_tokens_post_pad)

    def groups(rows, *_, **__):
        return quantize(rows, triton_moe.is_deep_gemm_e8m0_used())

    def config(w1, w2, top_k, dtype, rows, block_shape=None):
        return {"BLOCK_SIZE_M": 4 if rows < 20 else 8}

    silu = launches.of("silu", lambda _, out, operand, **__: out.copy_(silu_and_mul(operand)))
    for holder, name, value in (
        (triton_moe, "invoke_fused_moe_triton_kernel", launches.of("GEMM", gemm)),
        (triton_moe, "try_get_optimal_moe_config", config),
        (triton_moe, "get_moe_configs", lambda *_, **__: None),
        (modular_kernel, "apply_moe_activation", silu),
        (utils, "per_token_group_quant_fp8", launches.of("fp8", groups)),
        (_custom_ops, "moe_sum", launches.of("sum", add_up)),
        (_custom_ops, "moe_align_block_size", align),
        (_custom_ops, "silu_and_mul_per_block_quant", silu_in_fp8),
        (workspace, "_manager", workspace.WorkspaceManager(torch.device("cpu"))),
        (type(current_platform), "is_integrated_gpu", lambda *_: False),
        (moe_runner.MoERunner, "_select_forward", _plain_forward),
    ):
        monkeypatch.setattr(holder, name, value)
    use_powers_of_two(monkeypatch, False)
    torch.set_default_dtype(BF16)
    yield
    torch.set_default_dtype(torch.float32)


def _plain_forward(runner):
    return moe_runner._moe_forward if runner.shared_experts is None else moe_runner._moe_forward_shared


def use_powers_of_two(patch, is_used):
    for name in ("vllm.utils.deep_gemm", triton_moe.__name__):
        patch.setattr(f"{name}.is_deep_gemm_e8m0_used", lambda: is_used)


class Block(torch.nn.Module):
    """As Qwen3's with the gate inside, GLM-4.5's with it outside, and AfMoE's with it widened."""

    def __init__(self, index, gate, shared=False, **fields):
        super().__init__()
        self.where = gate
        dtype = BF16 if gate == "widened" else torch.float32
        self.gate = GateLinear(SIZE, EXPERTS, out_dtype=dtype, params_dtype=dtype)
        if shared:
            self.bias = torch.nn.Parameter(torch.zeros(EXPERTS, dtype=torch.float32))
            self.shared = torch.nn.Linear(SIZE, SIZE, bias=False)
            fields |= GROUPED | {"scoring_func": "sigmoid", "e_score_correction_bias": self.bias}
            fields |= {"shared_experts": self.shared, "routed_scaling_factor": 2.5}
            fields["routed_scale_mode"] = moe_runner.RoutedScaleMode.OUTPUT
        inner = self.gate if gate == "inside" else None
        prefix = f"model.layers.{index}.mlp.experts"
        self.experts = FusedMoEFactory(EXPERTS, TOP_K, SIZE, WIDTH, gate=inner, prefix=prefix, **fields)

    def forward(self, hidden):
        rows, size = hidden.shape
        logits = hidden = hidden.view(-1, size)
        if self.where != "inside":
            logits = self.gate(hidden)[0].float()
        return self.experts(hidden_states=hidden, router_logits=logits).view(rows, size)


@support_torch_compile(dynamic_arg_dims={"hidden": 0, "residual": 0})
class Decoder(torch.nn.Module):
    """From one attention to the next. `between` runs after the block, as an all-reduce or AfMoE's own norm does."""

    def __init__(self, *, vllm_config, prefix="", between=None, **block):
        super().__init__()
        self.before, self.after, self.own = (RMSNorm(SIZE) for _ in range(3))
        self.block, self.between = Block(len(vllm_config.compilation_config.static_all_moe_layers), **block), between

    def forward(self, hidden: torch.Tensor, residual: torch.Tensor):
        hidden, residual = self.before(hidden.clone(), residual.clone())
        hidden = self.block(hidden)
        if self.between == "norm":
            return self.own(hidden), residual
        return self.after(hidden * 2 if self.between == "reduce" else hidden, residual)


def decoder(fp8=False, rank=None, **options):
    """`rank` is this one's of two, which share out the experts."""
    model = randomize(Decoder(vllm_config=get_current_vllm_config(), **options))
    layer = model.block.experts.routed_experts
    method = layer.quant_method
    if fp8:
        for weights in (layer.w13_weight, layer.w2_weight):
            weights.data = weights.data.to(FP8)
        scales = [torch.ones(EXPERTS, *shape, dtype=torch.float32) for shape in ((2, 2), (2, 1))]
        method.get_fused_moe_quant_config = lambda _: moe_config.fp8_w8a8_moe_quant_config(
            *scales, block_shape=[128] * 2
        )
    if rank is not None:
        local = torch.arange(EXPERTS, dtype=torch.int32)
        layer._expert_map = torch.where(local % 2 == rank, local // 2, -1)
        for weights in (layer.w13_weight, layer.w2_weight):
            weights.data = weights.data[rank::2].contiguous()
    method._init_moe_kernel(layer)
    model.worker = [worker_with(model)]
    return model


@torch.inference_mode()
def step(model, rows, padding=None, part=None):
    """Runs the model, or its block alone, on the same inputs each time."""
    hidden, residual = (normal(rows, SIZE, seed=seed).to(BF16) for seed in (rows, 100))
    with set_forward_context(None, get_current_vllm_config()):
        get_forward_context().is_padding = None if padding is None else torch.arange(rows) >= rows - padding
        return model(hidden, residual) if part is None else model.block(hidden)
