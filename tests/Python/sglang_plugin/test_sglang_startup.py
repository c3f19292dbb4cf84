"""What the plugin checks as an installed SGLang starts, and what it then reports."""

import dataclasses
import functools
import logging
from types import SimpleNamespace

import pytest
import torch
from engine_checks import assert_same_routing, needs_interpreter, normal
from sglang_fixtures import (
    BATCH,
    BIAS,
    ENGINE,
    EXPERTS,
    GROUPED,
    LOGITS,
    ROWS,
    deepseek_gate,
    engine_layer,
    placement,
    topk,
)

import moegen

HIDDEN = normal(ROWS, 64, seed=2).bfloat16()


@torch.no_grad()
def step(gate, *layers):
    return [layer.forward_cuda(HIDDEN, gate(HIDDEN)) for layer in layers]


def test_the_line_counts_each_part_and_says_why_not(load_plugin, reported):
    gate, own = deepseek_gate(), lambda gating_output, topk, **_: gating_output.topk(topk)
    layers = (
        engine_layer(0, **GROUPED),
        engine_layer(1, topk.TopKOutputFormat.BYPASSED),
        engine_layer(2, custom_routing_function=own),
    )
    runner = load_plugin(gate, *layers, engine_layer(3), MOEGEN_PLUGIN="1")
    step(gate, *layers)
    runner.init_cuda_graphs()
    assert reported[0].startswith(
        "moe-gen runs 1 of 4 routers (1 not: its expert kernel routes for itself; 1 not: the model has a routing "
        "function of its own; 1 not: the model did not call it), 1 of 4 gates (1 not: its expert kernel routes for "
        "itself; 2 not: its block has none), 0 of 4 sorts (3 not: its expert kernel is not the engine's Triton one; "
    )
    runner.forward(BATCH)
    assert len(reported) == 1


def test_without_graphs_the_line_follows_the_first_step(load_plugin, caplog):
    gate, layer = deepseek_gate(), engine_layer(0, **GROUPED)
    runner = load_plugin(gate, layer, MOEGEN_DISTRIBUTION="zipf:0.5")
    with caplog.at_level(logging.INFO):  # as SGLang sets the root logger
        runner.init_cuda_graphs()
        runner.forward(forward_batch=SimpleNamespace(forward_mode=SimpleNamespace(is_idle=lambda: True)))
        step(gate, layer)
        for _ in range(2):
            runner.forward(BATCH)
    (line,) = (message for message in caplog.messages if "moe-gen" in message)
    assert line.startswith("moe-gen runs 1 of 1 routers, 1 of 1 gates, ")
    assert "MOEGEN_DISTRIBUTION forces zipf:0.5 on 1 of 1 layers" in line


@needs_interpreter
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    ("shared", "fields"),
    [
        (0, {}),
        (0, {"correction_bias": BIAS, "scoring_func": "sqrtsoftplus", "apply_routed_scaling_factor_on_output": True}),
        (1, {"correction_bias": BIAS, "fused_shared_experts_scaling_factor": 0.5, **GROUPED}),
    ],
    ids=["softmax", "sqrtsoftplus", "grouped"],
)
def test_the_triton_kernel_passes_the_probe(shared, fields, dtype, load_plugin, said):
    layout = topk.SharedExpertsConfig(num_fused_shared_experts=shared)
    layer = engine_layer(0, shared_experts=layout, routed_scaling_factor=2.5, **fields)
    load_plugin(layer, MOEGEN_PLUGIN="1")
    options = {"num_token_non_padded": torch.tensor(7).int(), "expert_location_dispatch_info": placement("static")}
    layer.forward_cuda(LOGITS, LOGITS.to(dtype), **options)
    assert not said


def new_argument(patch):
    patch.setattr(topk, "select_experts", lambda temperature=1.0, **k: ENGINE(**k))


def missing_name(patch):
    patch.delattr(topk.TopKConfig, "torch_native")


def ignored_bias(patch):
    @functools.wraps(ENGINE)
    def select(hidden_states, router_logits, topk_config, **options):
        config = dataclasses.replace(topk_config, correction_bias=torch.zeros(EXPERTS))
        return ENGINE(hidden_states, router_logits, config, **options)

    patch.setattr(topk, "select_experts", select)


def new_gate_scale(patch):
    kind = type(deepseek_gate())
    stock = kind.forward
    patch.setattr(kind, "forward", functools.wraps(stock)(lambda self, hidden: stock(self, hidden) / 2))


def new_gate_signature(patch):
    kind = type(deepseek_gate())
    stock = kind.forward
    patch.setattr(kind, "forward", lambda self, hidden, scale=1: scale * stock(self, hidden))


@pytest.mark.parametrize(
    ("release", "words"),
    [
        (new_argument, "0 of 1 routers (1 not: select_experts takes"),
        (missing_name, "0 of 1 routers (1 not: cannot find TopKConfig.torch_native"),
        (ignored_bias, "0 of 1 routers (1 not: the engine chooses other experts"),
        (new_gate_scale, "0 of 1 gates (1 not: the engine gives other logits"),
        (new_gate_signature, "0 of 1 gates (1 not: MoEGate.forward takes"),
    ],
)
def test_what_a_release_changes_stays_sglangs_and_the_rest_does_not(
    release, words, load_plugin, torch_only, monkeypatch, reported
):
    release(monkeypatch)
    gate, layer = deepseek_gate(), engine_layer(0, correction_bias=torch.zeros(EXPERTS), **GROUPED)
    (want,) = step(gate, layer)
    runner = load_plugin(gate, layer, MOEGEN_PLUGIN="1")
    assert_same_routing(step(gate, layer)[0], want)
    runner.forward(BATCH)
    (line,) = reported
    assert words in line
    assert line.count("1 of 1") == 1


@pytest.mark.parametrize("release", [new_argument, ignored_bias])
def test_a_router_that_fails_its_check_stops_a_distribution(release, load_plugin, torch_only, monkeypatch):
    release(monkeypatch)
    gate, layer = deepseek_gate(), engine_layer(0, correction_bias=BIAS, **GROUPED)
    with pytest.raises((SystemExit, moegen.Error), match="MOEGEN_DISTRIBUTION cannot be applied"):
        load_plugin(gate, layer, MOEGEN_DISTRIBUTION="uniform")
        step(gate, layer)


def test_a_router_is_not_traced_before_it_is_probed(load_plugin, said):
    layer = engine_layer(0, **GROUPED)
    load_plugin(layer, MOEGEN_PLUGIN="1")
    torch._dynamo.reset()
    torch.compile(lambda x: topk.select_experts(x, x, layer.topk_config), backend="eager")(LOGITS)
    assert "before it can be compared" in said[0]


def test_configs_that_no_layer_holds_share_a_probe(load_plugin, monkeypatch, said):
    calls, stock = [], topk.grouped_topk
    monkeypatch.setattr(topk, "grouped_topk", lambda **arguments: calls.append(1) or stock(**arguments))
    load_plugin(MOEGEN_PLUGIN="1")
    for top_k in (3, 3, 5):
        topk.select_experts(LOGITS, LOGITS, topk.TopKConfig(top_k=top_k, **GROUPED))
    assert (len(calls), said) == (2, [])


@pytest.mark.parametrize("algorithm", ["static", "dynamic", "fake"])
def test_the_probe_leaves_no_trace(algorithm, load_plugin, torch_only, monkeypatch, said):
    from sglang.srt.eplb.expert_distribution import _ExpertDistributionRecorderReal as Recorder

    recorded, captured = [], []
    recorder = object.__new__(Recorder)
    vars(recorder).update(_disable_all=False, _recording=True, _single_pass_gatherers={})
    recorder._on_hook = lambda _, topk_ids: recorder._hook_enabled() and recorded.append(len(topk_ids))
    capturer = SimpleNamespace(capture=lambda layer_id, topk_indices: captured.append(len(topk_indices)))
    monkeypatch.setattr(topk, "get_global_expert_distribution_recorder", lambda: recorder)
    monkeypatch.setattr(topk, "get_global_experts_capturer", lambda: capturer)
    layer = engine_layer(0, correction_bias=BIAS, **GROUPED)
    load_plugin(layer, MOEGEN_PLUGIN="1")
    info, states = dataclasses.replace(placement(algorithm), rank_invariant=False), []
    for _ in range(2):  # only the first call probes
        torch.manual_seed(0)
        layer.forward_cuda(LOGITS, LOGITS.clone(), expert_location_dispatch_info=info)
        states.append(torch.get_rng_state())
    assert recorded == captured == [ROWS, ROWS]
    assert torch.equal(*states)
    assert layer.topk_config.correction_bias is BIAS
    assert not said
