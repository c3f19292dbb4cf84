"""Quantised outputs equal the engines' bit for bit on ordinary rows. Only the engines' kernels are imported."""

import pytest
import torch

import moegen

pytestmark = pytest.mark.gpu

ROWS, WIDTH, GROUP = 512, 2048, 128
VLLM_FP8 = "vllm.model_executor.layers.quantization.utils.fp8_utils"
SGLANG_QUANTIZATION = "sglang.kernels.ops.quantization"


def module(name):
    return pytest.importorskip(name, reason=f"needs {name}")


def states(width=WIDTH, dtype=torch.bfloat16):
    """Each row has a size of its own."""
    torch.manual_seed(0)
    sizes = 2 ** torch.linspace(-8, 3, ROWS, device="cuda")
    return (torch.randn(ROWS, width, device="cuda") * sizes[:, None]).to(dtype)


def buffers(scales_of_row):
    quantized = torch.empty(ROWS, WIDTH, dtype=torch.float8_e4m3fn, device="cuda")
    return quantized, torch.empty(ROWS, scales_of_row, device="cuda")


def dispatched(hidden, tensor_scale=None, **fields):
    dispatch = moegen.Dispatch(hidden_size=WIDTH, top_k=1, hidden_dtype=hidden.dtype, **fields)
    return dispatch(hidden, torch.arange(ROWS, dtype=torch.int32, device="cuda")[:, None], tensor_scale=tensor_scale)


def assert_same_bits(ours, theirs):
    assert [one.shape for one in ours] == [one.shape for one in theirs]
    as_bytes = [[one.contiguous().view(torch.uint8) for one in side] for side in (ours, theirs)]
    assert [int((a != b).sum()) for a, b in zip(*as_bytes, strict=True)] == [0] * len(ours)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("power_of_two", [False, True])
@pytest.mark.parametrize("like", ["vllm", "vllm_triton"])
def test_groups_of_vllm(like, power_of_two, dtype):
    # It turns to Triton for rows that have gaps.
    hidden = states(dtype=dtype) if like == "vllm" else states(2 * WIDTH, dtype)[:, :WIDTH]
    theirs = module(VLLM_FP8).per_token_group_quant_fp8(hidden, GROUP, use_ue8m0=power_of_two)
    assert_same_bits(dispatched(hidden, quantize="group", quantize_like=like, power_of_two_scales=power_of_two), theirs)


def test_a_row_and_a_tensor_of_vllm():
    quantize = module("vllm._custom_ops").scaled_fp8_quant
    hidden, scale = states(), torch.tensor([0.03], device="cuda")
    assert_same_bits(dispatched(hidden, quantize="row"), quantize(hidden, use_per_token_if_dynamic=True))
    assert_same_bits(dispatched(hidden, scale, quantize="tensor"), quantize(hidden, scale)[:1])


@pytest.mark.parametrize("power_of_two", [False, True])
def test_the_activation_of_vllm(power_of_two):
    operand = states(2 * WIDTH)
    theirs = module(VLLM_FP8).silu_mul_per_token_group_quant_fp8_colmajor(operand, use_ue8m0=power_of_two)
    fields = {"quantize_like": "vllm_triton", "power_of_two_scales": power_of_two, "column_major_scales": True}
    output, scales = moegen.Activation(width=WIDTH, round_factors=True, quantize="group", **fields)(operand)
    assert scales.T.stride() == theirs[1].stride()
    assert_same_bits((output, scales.T), theirs)


def test_the_activation_and_then_the_groups_of_vllm():
    quantize = module(VLLM_FP8).per_token_group_quant_fp8
    operand, activated = states(2 * WIDTH), states()
    torch.ops._C.silu_and_mul(activated, operand)
    ours = moegen.Activation(width=WIDTH, round_factors=True, quantize="group")(operand)
    assert_same_bits(ours, quantize(activated, GROUP, use_ue8m0=False))


@pytest.mark.parametrize("power_of_two", [False, True])
def test_groups_of_sglang(power_of_two):
    quantize = module(f"{SGLANG_QUANTIZATION}.per_token_group_quant").per_token_group_quant
    hidden = states()
    theirs = quantize(hidden, *buffers(WIDTH // GROUP), scale_ue8m0=power_of_two)
    ours = dispatched(hidden, quantize="group", quantize_like="sglang", power_of_two_scales=power_of_two)
    assert_same_bits(ours, theirs)


def test_a_row_of_sglang():
    hidden, theirs = states(), buffers(1)
    module(f"{SGLANG_QUANTIZATION}.per_token_quant_fp8").per_token_quant_fp8(hidden, *theirs)
    assert_same_bits(dispatched(hidden, quantize="row", quantize_like="sglang"), theirs)


def test_a_tensor_of_sglang():
    hidden, theirs, scale = states(), buffers(0)[0], torch.tensor([0.03], device="cuda")
    module(f"{SGLANG_QUANTIZATION}.per_tensor_quant_fp8").per_tensor_quant_fp8(hidden, theirs, scale, is_static=True)
    assert_same_bits(dispatched(hidden, scale, quantize="tensor", quantize_like="sglang"), [theirs])


@pytest.mark.parametrize(("mode", "round_factors"), [("legacy", True), ("dense", False)])
def test_the_activation_of_sglang(mode, round_factors):
    quantize = module(f"{SGLANG_QUANTIZATION}.per_token_group_quant").per_token_group_quant
    operand = states(2 * WIDTH)
    theirs = quantize(operand, *buffers(WIDTH // GROUP), fuse_silu_and_mul=True, silu_and_mul_mode=mode)
    activation = moegen.Activation(width=WIDTH, round_factors=round_factors, quantize="group", quantize_like="sglang")
    assert_same_bits(activation(operand), theirs)
