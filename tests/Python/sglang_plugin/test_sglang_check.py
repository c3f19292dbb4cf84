"""MOEGEN_PLUGIN=check in an installed SGLang."""

import contextlib
import dataclasses
import logging
from types import SimpleNamespace

import pytest
import torch
from engine_checks import needs_interpreter, normal
from sglang_fixtures import BATCH, BIAS, EXPERTS, GROUPED, LOGITS, ROWS, deepseek_gate, engine_layer, placement, topk

from moegen._engines import check

pytestmark = pytest.mark.usefixtures("checked")

HIDDEN = normal(ROWS, 64, seed=2).bfloat16()
SEVEN = torch.tensor(7, dtype=torch.int32)


def deepseek_layer(shared=1):
    layout = topk.SharedExpertsConfig(num_fused_shared_experts=shared)
    scales = {"routed_scaling_factor": 2.5, "fused_shared_experts_scaling_factor": 0.5}
    return engine_layer(0, shared_experts=layout, correction_bias=BIAS, **scales, **GROUPED)


def test_plugin_1_checks_nothing(load_plugin):
    load_plugin(MOEGEN_PLUGIN="1")
    assert not check.is_on


@pytest.mark.parametrize("algorithm", [None, "static", "dynamic"])
def test_what_the_probe_did_not_see_is_found(algorithm, load_plugin, torch_only, monkeypatch, checked):
    gate, layer = deepseek_gate(), deepseek_layer()
    runner = load_plugin(gate, layer, MOEGEN_PLUGIN="check")

    @torch.no_grad()
    def step():
        info = algorithm and placement(algorithm)
        output = layer.forward_cuda(
            HIDDEN, gate(HIDDEN), num_token_non_padded=SEVEN, expert_location_dispatch_info=info
        )
        runner.forward(BATCH)
        return output

    first = step()
    assert checked.counts("Router") == pytest.approx([1, 7, 0, 0, 0], abs=1e-5)
    stock = topk.biased_grouped_topk
    monkeypatch.setattr(topk, "biased_grouped_topk", lambda **k: stock(**{**k, "gating_output": -k["gating_output"]}))
    torch.testing.assert_close(step(), first, rtol=0, atol=0)
    assert checked.counts("Router")[:4] == [2, 14, 0, 7]
    assert checked.counts("Gate") == pytest.approx([2, 2 * ROWS, 0, 0], abs=1e-5)
    assert [level for level, _ in checked] == [logging.INFO, logging.WARNING]


@pytest.mark.parametrize("captures", [False, True])
@pytest.mark.parametrize("algorithm", [None, "static", "dynamic", "fake"])
def test_nothing_is_applied_twice(algorithm, captures, load_plugin, torch_only, monkeypatch, checked):
    from sglang.srt.eplb.expert_distribution import _ExpertDistributionRecorderReal as Recorder

    seen, recorder = [], object.__new__(Recorder)
    vars(recorder).update(_disable_all=False, _recording=True, _single_pass_gatherers={})
    recorder._on_hook = lambda _, topk_ids: recorder._hook_enabled() and seen.append(topk_ids.clone())
    capturer = SimpleNamespace(capture=lambda layer_id, topk_indices: seen.append(topk_indices.clone()))
    monkeypatch.setattr(topk, "get_global_expert_distribution_recorder", lambda: recorder)
    monkeypatch.setattr(topk, "get_global_experts_capturer", lambda: capturer if captures else None)
    layer = deepseek_layer(0)  # SGLang's torch code draws a shared expert's id
    load_plugin(layer, MOEGEN_PLUGIN="check")
    info, effects = algorithm and dataclasses.replace(placement(algorithm), rank_invariant=False), []
    for check.is_on in (False, True):
        seen.clear()
        torch.manual_seed(0)
        logits = LOGITS.clone()
        output = layer.forward_cuda(LOGITS, logits, num_token_non_padded=SEVEN, expert_location_dispatch_info=info)
        effects.append([*output, logits, torch.get_rng_state(), *seen])
    torch.testing.assert_close(*effects, rtol=0, atol=0)
    check.after_step()
    assert checked.counts("Router")[:2] == [1, 7]
    assert checked.counts("Router")[3] == 0


def test_shared_experts_on_each_rank(load_plugin, torch_only, monkeypatch, checked):
    layer = deepseek_layer(2)
    load_plugin(layer, MOEGEN_PLUGIN="check")
    monkeypatch.setattr(topk, "has_per_rank_fused_shared_slots", lambda shared: shared > 0)
    monkeypatch.setattr(topk, "get_parallel", lambda: SimpleNamespace(moe_ep_size=4, moe_ep_rank=1))
    topk.select_experts(LOGITS, LOGITS, layer.topk_config, num_token_non_padded=SEVEN)
    check.after_step()
    assert checked.counts("Router")[:4] == [1, 7, 0, 0]


def test_the_padding_of_gathered_ranks_is_left_out(load_plugin, monkeypatch, checked):
    from sglang.srt.model_executor.forward_context import set_forward_context

    layer = engine_layer(0, **GROUPED)
    load_plugin(layer, MOEGEN_PLUGIN="check")
    with contextlib.ExitStack() as stack:
        batch = SimpleNamespace(moe_dp_real_rows=lambda: torch.tensor([2, 5]))
        stack.callback(set_forward_context, set_forward_context(batch))
        topk.select_experts(LOGITS, LOGITS, layer.topk_config)
    check.after_step()
    assert checked.counts("Router")[:4] == [1, 7, 0, 0]


@needs_interpreter
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"scoring_func": "sigmoid"},
        {"correction_bias": BIAS, "scoring_func": "sqrtsoftplus", "apply_routed_scaling_factor_on_output": True},
        {"correction_bias": BIAS, **GROUPED},
    ],
    ids=["softmax", "sigmoid", "sqrtsoftplus", "grouped"],
)
def test_the_triton_kernel_gives_no_difference(fields, dtype, load_plugin, checked):
    layer, logits = engine_layer(0, routed_scaling_factor=2.5, **fields), normal(64, EXPERTS).to(dtype)
    runner = load_plugin(layer, MOEGEN_PLUGIN="check")
    layer.forward_cuda(logits, logits, expert_location_dispatch_info=placement("static"))
    runner.forward(BATCH)
    assert checked.counts("Router")[1:4:2] == [64, 0]


def test_a_forced_layer_is_no_difference(load_plugin, checked):
    layer = engine_layer(0, **GROUPED)
    runner = load_plugin(layer, MOEGEN_PLUGIN="check", MOEGEN_DISTRIBUTION="uniform")
    layer.forward_cuda(LOGITS, LOGITS)
    runner.forward(BATCH)
    assert "compared nothing so far. Some router calls were not compared: MOEGEN_DISTRIBUTION" in checked.latest()


@pytest.mark.parametrize("distribution", ["", "uniform"])
def test_a_traced_router_is_one_graph_and_is_not_compared(distribution, load_plugin, checked):
    layer = engine_layer(0, **GROUPED)
    load_plugin(layer, MOEGEN_PLUGIN="check", MOEGEN_DISTRIBUTION=distribution)
    want = layer.forward_cuda(LOGITS, LOGITS)
    torch._dynamo.reset()
    got = torch.compile(lambda x: topk.select_experts(x, x, layer.topk_config), fullgraph=True, backend="aot_eager")
    assert torch.equal(got(LOGITS).topk_ids, want.topk_ids) != bool(distribution)
    assert ("forces its experts" if distribution else "torch.compile traces it") in checked.latest()
