"""The engine functions agree with the engines' own GPU kernels on ordinary rows. Only those kernels are imported."""

from types import SimpleNamespace

import pytest
import torch
from engine_checks import assert_same_routing, normal, some_bias

from moegen import vllm
from moegen.sglang import _rules
from moegen.vllm import _routers, _sort_hook

pytestmark = pytest.mark.gpu

ROWS = 33
RTOL = 3e-4  # the kernels use fast exponentials and logarithms
DEVICE = "cuda"


def module(name):
    return pytest.importorskip(name, reason=f"needs {name}")


def inputs(experts):
    return normal(ROWS, experts, device=DEVICE), some_bias(experts, device=DEVICE)


def outputs(top_k):
    dtypes = torch.float32, torch.int32, torch.int32
    return [torch.empty(ROWS, top_k, dtype=dtype, device=DEVICE) for dtype in dtypes]


@pytest.mark.parametrize(
    ("experts", "top_k", "score", "renormalize", "dtype"),
    [
        (128, 8, "softmax", True, torch.float32),
        (60, 4, "softmax", False, torch.float32),
        (128, 8, "sigmoid", True, torch.bfloat16),
    ],
)
def test_fused_topk(experts, top_k, score, renormalize, dtype):
    logits, want = inputs(experts)[0].to(dtype), outputs(top_k)
    getattr(module("vllm._custom_ops"), f"topk_{score}")(*want, logits, renormalize)
    got = vllm.fused_topk(logits, logits, top_k, renormalize, scoring_func=score)
    assert_same_routing(got, want, RTOL)
    assert torch.equal(got[2], want[2])


def test_fused_topk_bias_with_softmax():
    (logits, bias), want = inputs(128), outputs(8)
    module("vllm._custom_ops").topk_softmax(*want, logits, True, bias / 10)
    assert_same_routing(vllm.fused_topk_bias(logits, logits, "softmax", bias / 10, 8, True), want, RTOL)


def test_fused_topk_bias_with_sigmoid():
    (logits, bias), want = inputs(256), outputs(8)
    module("vllm._custom_ops").topk_sigmoid(*want, logits, True, bias, 2.5)
    got = vllm.fused_topk_bias(logits, logits, "sigmoid", bias, 8, True, routed_scaling_factor=2.5)
    assert_same_routing(got, want, RTOL)


@pytest.mark.parametrize("has_table", [False, True])
def test_fused_topk_bias_with_image_rows(has_table):
    (logits, bias), want, bias_vl = inputs(256), outputs(6), some_bias(256, 2, DEVICE)
    tokens = torch.arange(ROWS, dtype=torch.int32, device=DEVICE)
    table = normal(ROWS, 256, seed=3, device=DEVICE).topk(6).indices.int() if has_table else None
    ops = module("vllm._custom_ops")
    ops.topk_hash_softplus_sqrt(*want, logits, True, 1.5, bias, tokens, table, None, bias_vl, 10)
    got = vllm.fused_topk_bias(logits, logits, "sqrtsoftplus", bias, 6, True, None, tokens, table, 1.5, bias_vl, 10)
    assert_same_routing(got, want, RTOL)


@pytest.mark.parametrize("score", ["sigmoid", "softmax"])
def test_grouped_topk(score):
    (logits, bias), padding = inputs(256), torch.arange(ROWS, device=DEVICE) % 7 == 3
    # The kernel has no softmax, and vLLM gives it the scores.
    given, activation = (logits, 1) if score == "sigmoid" else (logits.softmax(1), 0)
    want = module("vllm._custom_ops").grouped_topk(given, 8, 4, 8, True, 2.5, bias, activation, padding)
    assert_same_routing(vllm.grouped_topk(logits, logits, 8, True, 8, 4, score, 2.5, bias, padding), want, RTOL)


def test_dsv4_topk():
    tokens = torch.arange(ROWS, device=DEVICE)
    arguments = *inputs(384), torch.int64, 1.5, tokens > 29, tokens, some_bias(384, 2, DEVICE), 10
    want = module("vllm.model_executor.layers.fused_moe.router.dsv4_topk").dsv4_topk(*arguments)
    assert_same_routing(vllm.dsv4_topk(*arguments), want, RTOL)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    ("name", "experts", "top_k", "fields"),
    [
        ("FusedTopKRouter", 128, 8, {}),
        ("FusedTopKBiasRouter", 256, 8, {"routed_scaling_factor": 2.5}),  # with f32, a kernel of its own
        ("FusedTopKBiasRouter", 64, 6, {"scoring_func": "softmax", "num_fused_shared_experts": 1}),
        ("FusedTopKBiasRouter", 384, 6, {"scoring_func": "sqrtsoftplus"}),
        ("GroupedTopKRouter", 256, 8, {"scoring_func": "sigmoid", "num_expert_group": 8, "topk_group": 4}),
    ],
)
def test_vllms_routers_pass_the_plugins_probe(name, experts, top_k, fields, dtype, said):
    context, (logits, bias) = module("vllm.forward_context"), inputs(experts)
    biased = {} if name == "FusedTopKRouter" else {"e_score_correction_bias": bias}
    router = _routers.subclass(name)(top_k, experts, **fields, **biased)
    with context.override_forward_context(SimpleNamespace(is_padding=None)):
        router.select_experts(logits, logits.to(dtype))
    assert (router.moegen_part.is_ours, said) == (True, [])


@pytest.mark.parametrize(("experts", "top_k", "has_map"), [(8, 2, False), (256, 8, False), (256, 8, True)])
def test_vllms_sort_passes_the_plugins_probe(experts, top_k, has_map, said):
    align = _sort_hook._replace(module("vllm._custom_ops").moe_align_block_size)
    ids = inputs(experts)[0].topk(top_k).indices.int()
    local = (torch.arange(experts, dtype=torch.int32, device=DEVICE) - 32).clamp(min=-1) if has_map else None
    align(ids, experts, 16, *vllm.moe_align_block_size(ids, 16, experts), local)
    assert not said


def slots_by_expert(sorted_ids, expert_ids, total, block):
    """vLLM's order within an expert varies from run to run."""
    used = int(total)
    return sorted(
        zip(expert_ids[: used // block].repeat_interleave(block).tolist(), sorted_ids[:used].tolist(), strict=True)
    )


@pytest.mark.parametrize("rows", [2, 300])
@pytest.mark.parametrize("use_of_map", ["none", "mark", "drop"])
def test_moe_align_block_size(rows, use_of_map):
    ids = normal(rows, 256, device=DEVICE).topk(8).indices.int()
    local = (torch.arange(256, dtype=torch.int32, device=DEVICE) - 128).clamp(min=-1)
    arguments = ids, 16, 256, None if use_of_map == "none" else local, False, use_of_map == "drop"
    want = module("vllm.model_executor.layers.fused_moe.moe_align_block_size").moe_align_block_size(*arguments)
    got = vllm.moe_align_block_size(*arguments)
    assert [part.shape for part in got] == [part.shape for part in want]
    assert slots_by_expert(*got, 16) == slots_by_expert(*want, 16)


@pytest.mark.parametrize(
    ("name", "constants"),
    [
        ("silu_and_mul", {}),
        ("gelu_and_mul", {}),
        ("gelu_tanh_and_mul", {}),
        ("silu_and_mul_with_clamp", {"limit": 1.0, "alpha": 1.702, "beta": 1.0}),
        ("swigluoai_and_mul", {"alpha": 1.702, "limit": 1.0}),
        ("situ_and_mul", {"beta": 2.0, "linear_beta": 3.0}),
        ("situ_and_mul", {"beta": 2.0, "linear_beta": -1.0}),
        ("situ_and_mul", {}),
    ],
)
def test_activations(name, constants):
    module("vllm._custom_ops")
    x = normal(ROWS, 128, device=DEVICE)
    got, want = (torch.empty(ROWS, 64, device=DEVICE) for _ in range(2))
    getattr(torch.ops._C, name)(want, x, *constants.values())
    getattr(vllm, f"{name}_moe")(got, x, **constants)
    torch.testing.assert_close(got, want, rtol=3e-3, atol=3e-3)  # some use the hardware's tanh


@pytest.mark.parametrize(
    ("experts", "top_k", "score", "groups", "kept", "shared", "on_output"),
    [
        (128, 8, "softmax", 1, 1, 0, False),
        (256, 8, "sigmoid", 8, 4, 0, True),
        (256, 6, "sqrtsoftplus", 1, 1, 0, True),
        (256, 8, "sigmoid", 8, 4, 1, False),
        (64, 6, "sigmoid", 1, 1, 2, True),  # too few experts for its CUDA kernel, so Triton's runs
    ],
)
def test_sglangs_gate(experts, top_k, score, groups, kept, shared, on_output):
    gate = module("sglang.kernels.ops.moe.moe_fused_gate")
    logits, bias = inputs(experts)
    if score == "softmax":
        bias = None
    count = torch.tensor([29], dtype=torch.int32, device=DEVICE) if shared else None
    want = gate.moe_fused_gate(
        logits, bias, top_k + shared, score, shared, True, 2.5, on_output, 0.0, groups, kept, num_token_non_padded=count
    )
    config = SimpleNamespace(
        top_k=top_k + shared,
        num_shared_topk_slots=shared,
        scoring_func=score,
        use_grouped_topk=groups > 1,
        num_expert_group=groups,
        topk_group=kept,
        renormalize=True,
        torch_native=False,
        custom_routing_function=None,
        routed_scaling_factor=2.5,
        apply_routed_scaling_factor_on_output=on_output,
    )
    assert_same_routing(_rules.routing_of(config, logits, bias, shared, valid_rows=count).run(), want, RTOL)
