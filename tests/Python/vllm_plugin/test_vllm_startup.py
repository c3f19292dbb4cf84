"""What the plugin checks as an installed vLLM starts, and what it then reports."""

import functools
import logging

import pytest
import torch
from engine_checks import assert_same_routing, normal
from vllm_fixtures import EXPERTS, GROUPED, LOGITS, ROWS, TOP_K, align_in_python, runner_of, worker_with

import moegen

# isort: split

from vllm import _custom_ops
from vllm.config.logging import LoggingConfig
from vllm.forward_context import get_forward_context, set_forward_context
from vllm.logger import configure_logging
from vllm.model_executor.layers.fused_moe.moe_align_block_size import moe_align_block_size
from vllm.model_executor.layers.fused_moe.router import base_router, fused_topk_router, grouped_topk_router
from vllm.model_executor.layers.fused_moe.router.gate_linear import GateLinear
from vllm.model_executor.layers.fused_moe.router.router_factory import create_fused_moe_router
from vllm.v1.worker.worker_base import WorkerBase

HIDDEN = normal(ROWS, 64, seed=2).bfloat16()


def layer(index, sorts=True, **fields):
    gate = GateLinear(64, EXPERTS, out_dtype=torch.float32, params_dtype=torch.float32)
    gate.weight.data = 0.1 * normal(EXPERTS, 64, seed=3)
    runner = runner_of(index, gate=gate, **fields)

    def experts(x, topk_ids=None, **_):
        if sorts and topk_ids is not None:
            moe_align_block_size(topk_ids, 4, EXPERTS)
        return x

    runner.routed_experts.forward_modular = runner.routed_experts.forward_monolithic = experts
    return runner


@torch.no_grad()
def warm_up(*runners):
    worker = worker_with(*runners)
    for runner in runners:
        runner._apply_quant_method(HIDDEN, runner.gate(HIDDEN)[0], None)
    worker.compile_or_warm_up_model()


def test_the_line_counts_each_part_and_says_why_not(load_plugin, reported):
    load_plugin(MOEGEN_PLUGIN="1")
    own = {"custom_routing_function": lambda gating_output, topk, **_: gating_output.topk(topk)}
    warm_up(layer(0), layer(1, sorts=False, **GROUPED), layer(2, is_monolithic=True), layer(3, **own))
    routes, other = "its expert kernel routes for itself", "its expert kernel is not the engine's Triton one"
    assert reported == [
        f"moe-gen runs 2 of 4 routers (1 not: {routes}; 1 not: the model has a routing function of its own), "
        f"3 of 4 gates (1 not: {routes}), 2 of 4 sorts (1 not: its expert kernel sorts for itself; 1 not: {routes}), "
        f"0 of 4 activations (3 not: {other}; 1 not: {routes}), 0 of 4 sums (3 not: {other}; 1 not: {routes}) and "
        f"0 of 4 norms (3 not: it does not come right before the layer, in a form that moe-gen knows; 1 not: {routes})."
    ]


def test_the_line_reaches_vllms_own_log_and_names_a_distribution(load_plugin, monkeypatch, capsys):
    for name, value in (("handlers", []), ("level", logging.NOTSET), ("propagate", True)):
        monkeypatch.setattr(logging.getLogger("vllm"), name, value)
    load_plugin(MOEGEN_DISTRIBUTION="zipf:1.2")
    configure_logging(LoggingConfig())  # as each worker does
    warm_up(layer(0), layer(1))
    (line,) = (line for line in capsys.readouterr().out.splitlines() if "moe-gen" in line)
    assert " INFO " in line
    assert "runs 2 of 2 routers, 2 of 2 gates, 2 of 2 sorts, " in line
    assert ". MOEGEN_DISTRIBUTION forces zipf:1.2 on 2 of 2" in line


def test_a_traced_gate_stays_vllms_and_the_line_says_so(load_plugin, reported):
    load_plugin(MOEGEN_PLUGIN="1")
    runner = layer(0)
    torch._dynamo.reset()
    with torch.no_grad():
        logits, _ = torch.compile(runner.gate, fullgraph=True, backend="eager")(HIDDEN)
        torch.testing.assert_close(logits, HIDDEN.float() @ runner.gate.weight.T)
    worker_with(runner).compile_or_warm_up_model()
    assert "0 of 1 gates (1 not: torch.compile traces it" in reported[0]


def test_under_batch_invariance_the_gate_takes_every_row_count_and_any_trace(load_plugin, monkeypatch):
    load_plugin(MOEGEN_PLUGIN="1")
    monkeypatch.setattr("vllm.envs.VLLM_BATCH_INVARIANT", True, raising=False)
    gate, hidden = layer(0).gate, HIDDEN.repeat(70, 1)
    calls = []
    plain = moegen.Gate.__call__
    with torch.no_grad():
        gate(HIDDEN)
        torch._dynamo.reset()
        graphs = []
        torch.compile(gate, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph)(hidden)
        monkeypatch.setattr(moegen.Gate, "__call__", lambda self, *a, **_: calls.append(self.spec) or plain(self, *a))
        torch.testing.assert_close(gate(hidden)[0], hidden.float() @ gate.weight.T)
    assert [spec["batch_invariant"] for spec in calls] == [True]
    assert "moegen.run" in graphs[0].code


def test_a_worker_class_that_is_imported_later_reports_once(load_plugin, reported):
    load_plugin(MOEGEN_PLUGIN="1")

    class Later(WorkerBase):
        def load_model(self): ...
        def compile_or_warm_up_model(self):
            return "times"

    class Deeper(Later):
        def compile_or_warm_up_model(self):
            return super().compile_or_warm_up_model()

    assert worker_with(kind=Deeper).compile_or_warm_up_model() == "times"
    assert reported == ["moe-gen runs nothing: this worker holds no MoE layer that it knows."]


def new_argument(patch):
    def compute(self, hidden_states, router_logits, indices_type, *, input_ids=None, temperature=1.0):
        return fused_topk_router.fused_topk(hidden_states, router_logits, TOP_K, True)[:2]

    patch.setattr(fused_topk_router.FusedTopKRouter, "_compute_routing", compute)


def renamed_attribute(patch):
    stock = fused_topk_router.FusedTopKRouter

    def compute(self, hidden_states, router_logits, indices_type, *, input_ids=None):
        return fused_topk_router.fused_topk(hidden_states, router_logits, TOP_K, True)[:2]

    patch.setattr(stock, "_compute_routing", compute)
    patch.setattr(stock, "routing_method_type", None)
    patch.setattr(stock, "renormalize", property(lambda self: self.gone, lambda *_: None), raising=False)


def new_temperature(patch):
    stock = _custom_ops.topk_softmax
    patch.setattr(_custom_ops, "topk_softmax", lambda w, i, t, logits, *a, **k: stock(w, i, t, logits / 2, *a, **k))


def new_gate_scale(patch):
    stock = GateLinear.forward
    patch.setattr(GateLinear, "forward", lambda self, x: (stock(self, x)[0] / 2, None))


def new_gate_argument(patch):
    stock = GateLinear.forward
    patch.setattr(GateLinear, "forward", lambda self, x, residual=None: stock(self, x))


def new_sort_padding(patch):
    @functools.wraps(align_in_python)
    def align(ids, experts, block_size, slots, *more):
        align_in_python(ids, experts, block_size, slots, *more)
        slots.masked_fill_(slots == ids.numel(), -1)

    patch.setattr(_custom_ops, "moe_align_block_size", align)


def new_sort_signature(patch):
    patch.setattr(_custom_ops, "moe_align_block_size", lambda *given, is_stable=False: align_in_python(*given[:7]))


@pytest.mark.parametrize(
    ("release", "words"),
    [
        (new_argument, "0 of 1 routers (1 not: FusedTopKRouter._compute_routing takes"),
        (renamed_attribute, "0 of 1 routers (1 not: checking it raised AttributeError"),
        (new_temperature, "0 of 1 routers (1 not: the engine gives other weights"),
        (new_gate_scale, "0 of 1 gates (1 not: the engine gives other logits"),
        (new_gate_argument, "0 of 1 gates (1 not: GateLinear.forward takes"),
        (new_sort_padding, "0 of 1 sorts (1 not: the engine gives other blocks"),
        (new_sort_signature, "0 of 1 sorts (1 not: moe_align_block_size takes"),
    ],
)
def test_what_a_release_changes_stays_vllms_and_the_rest_does_not(release, words, load_plugin, monkeypatch, reported):
    release(monkeypatch)
    stock = layer(1)
    load_plugin(MOEGEN_PLUGIN="1")
    ours = layer(0)
    warm_up(ours)
    (line,) = reported
    assert words in line
    assert line.count("1 of 1") == 2
    with torch.no_grad():
        assert_same_routing(*(each.router.select_experts(HIDDEN, each.gate(HIDDEN)[0]) for each in (ours, stock)))


@pytest.mark.parametrize("release", [new_argument, new_temperature])
def test_a_router_that_fails_its_check_stops_a_distribution(release, load_plugin, monkeypatch):
    release(monkeypatch)
    load_plugin(MOEGEN_DISTRIBUTION="uniform")
    with pytest.raises(moegen.Error, match="MOEGEN_DISTRIBUTION cannot be applied"):
        warm_up(layer(0))


def test_a_missing_name_leaves_the_routers(load_plugin, monkeypatch, said):
    monkeypatch.delattr(base_router, "get_moe_padding_mask")
    load_plugin(MOEGEN_PLUGIN="1")
    assert type(create_fused_moe_router(TOP_K, EXPERTS)) is fused_topk_router.FusedTopKRouter
    assert "cannot find get_moe_padding_mask" in said[0]


def test_a_worker_that_cannot_be_hooked_stops_only_a_distribution(load_plugin, monkeypatch, said):
    monkeypatch.delattr(WorkerBase, "compile_or_warm_up_model")
    load_plugin(MOEGEN_PLUGIN="1")
    assert "cannot tell which parts it runs" in said[0]
    monkeypatch.setenv("MOEGEN_DISTRIBUTION", "uniform")
    with pytest.raises(moegen.Error, match="cannot be applied to the model: cannot find WorkerBase"):
        moegen.vllm._plugin.register()


def test_a_zero_bias_and_a_batch_of_padding_hide_nothing(load_plugin, vllm_config, monkeypatch, said):
    stock = grouped_topk_router.grouped_topk

    def without_bias(e_score_correction_bias, **arguments):
        return stock(e_score_correction_bias=0 * e_score_correction_bias, **arguments)

    monkeypatch.setattr(grouped_topk_router.GroupedTopKRouter, "masks_padding", True)
    load_plugin(MOEGEN_PLUGIN="1")
    for function, lines in ((stock, 0), (without_bias, 1)):
        monkeypatch.setattr(grouped_topk_router, "grouped_topk", function)
        router = create_fused_moe_router(TOP_K, EXPERTS, e_score_correction_bias=torch.zeros(EXPERTS), **GROUPED)
        with set_forward_context(None, vllm_config):
            get_forward_context().is_padding = torch.ones(1000, dtype=torch.bool)
            assert (router.select_experts(LOGITS, LOGITS)[1] == -1).all()
        assert ["other experts" in line for line in said] == [True] * lines


def test_the_probe_leaves_no_trace(load_plugin, monkeypatch, said):
    load_plugin(MOEGEN_PLUGIN="1")
    bias, seen = torch.nn.Parameter(torch.zeros(EXPERTS)), []
    router = create_fused_moe_router(TOP_K, EXPERTS, e_score_correction_bias=bias, **GROUPED)
    router.set_capture_fn(seen.append)
    monkeypatch.setattr(base_router.BaseRouter, "_apply_eplb_mapping", lambda _, ids: seen.append(ids) or ids)
    state = torch.get_rng_state()
    router.select_experts(LOGITS, LOGITS)
    assert [len(ids) for ids in seen] == [ROWS, ROWS]
    assert router.e_score_correction_bias is bias
    assert not bias.any()
    assert torch.equal(state, torch.get_rng_state())
    assert not said
