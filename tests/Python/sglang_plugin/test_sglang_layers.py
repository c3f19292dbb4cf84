"""Whole models of an installed SGLang, with the plugin and without."""

import contextlib
import functools
import weakref

import pytest
import torch
from engine_checks import normal
from expert_stand_ins import assert_same_rows
from sglang_fixtures import BATCH
from sglang_models import model_of, step

from moegen._engines import check
from moegen._engines.combine import ServedSum, Unsummed
from moegen._engines.layer import ServedLayer
from moegen.sglang import _parts
from moegen.sglang._pending import PendingSum

# isort: split

from sglang.srt.layers.moe.moe_runner.triton_utils import fused_moe
from sglang.srt.model_executor.forward_context import ForwardContext, forward_context

pytestmark = pytest.mark.usefixtures("expert_kernels")

ROWS = (70, 12, 1, 2, 30)
FRONT = "Norm Router+gate+sort GEMM Activation GEMM"


def assert_same_steps(model, load, share=0.03):
    wanted = [step(model, rows) for rows in ROWS]
    runner = load(model, MOEGEN_PLUGIN="1")
    for rows, want in zip(ROWS, wanted, strict=True):
        assert_same_rows(step(model, rows), want, share, tipped=(len(model.layers) - 1) * rows // 30)
    return runner


@pytest.mark.parametrize(
    ("family", "chain"),
    [
        ("qwen3", f"norm {FRONT} Combine+norm {FRONT} Combine+norm"),
        ("mixtral", f"norm {FRONT} Combine+norm {FRONT} Combine+norm"),
        ("deepseek", f"norm {FRONT} Combine+shared+norm {FRONT} Combine+shared+norm"),
        ("glm", f"norm {FRONT} Combine+shared norm {FRONT} Combine+shared norm"),
        ("afmoe", f"norm norm {FRONT} Combine+shared+norm norm norm {FRONT} Combine+shared+norm norm"),
    ],
)
def test_a_model_keeps_only_its_gemms(family, chain, load_plugin, launches, said, monkeypatch):
    model = model_of(family, monkeypatch)
    assert_same_steps(model, load_plugin)
    assert not said
    assert launches.during(step, model, 12) == chain


@pytest.mark.parametrize("is_sorted", [False, True])
def test_the_norm_and_the_activation_quantise(is_sorted, load_plugin, expert_kernels, launches, said, monkeypatch):
    expert_kernels.is_sorted = is_sorted
    model = model_of("qwen3", monkeypatch, fp8=True, layers=1)
    assert_same_steps(model, load_plugin, share=0.08)
    assert launches.during(step, model, 12) == "norm Norm+fp8 Router+gate+sort GEMM Activation+fp8 GEMM Combine+norm"
    assert not said


def test_the_line_counts_what_is_joined(load_plugin, reported, monkeypatch):
    assert_same_steps(model_of("deepseek", monkeypatch), load_plugin).forward(BATCH)
    assert reported == [
        "moe-gen runs 2 of 2 routers, 2 of 2 gates, 2 of 2 sorts, 2 of 2 activations, 2 of 2 sums and 2 of 2 norms. "
        "One call runs the gate and the router in 2 layers, and the sum and the next norm in 2 layers."
    ]


@pytest.mark.parametrize("family", ["qwen3", "deepseek", "afmoe"])
def test_with_other_ranks_the_block_gives_a_whole_plain_sum(family, load_plugin, launches, monkeypatch):
    monkeypatch.setattr(_parts, "_is_alone", lambda: False)
    reduced = []
    model = model_of(family, monkeypatch)
    monkeypatch.setattr("sglang.srt.models.afmoe.tensor_model_parallel_all_reduce", lambda x: reduced.append(x) or x)
    for layer in model.layers:
        layer.mlp.register_forward_hook(lambda _, __, output: reduced.append(output))
    assert_same_steps(model, load_plugin)
    assert {type(each) for each in reduced} == {torch.Tensor}
    assert ("Combine norm" if family == "qwen3" else "Combine+shared norm") in launches.during(step, model, 12)


@pytest.mark.parametrize("is_sorted", [False, True])
def test_two_ranks_that_share_out_the_experts_sum_to_the_whole(is_sorted, load_plugin, expert_kernels, monkeypatch):
    expert_kernels.is_sorted = is_sorted
    whole, *ranks = (model_of("qwen3", monkeypatch, rank=rank).layers[0].mlp for rank in (None, 0, 1))
    load_plugin(*ranks, MOEGEN_PLUGIN="1")
    for rows, live in ((70, 70), (12, 9), (1, 1), (30, 29)):
        context = ForwardContext(None, moe_num_token_non_padded=lambda live=live: torch.tensor(live, dtype=torch.int32))
        hidden = normal(rows, whole.gate.weight.shape[1], seed=rows).bfloat16()
        with torch.no_grad():
            want = whole(hidden.clone())
            with forward_context(context):
                got = sum(rank(hidden.clone()) for rank in ranks)
        assert not got[live:].any()
        assert_same_rows(got[:live], want[:live])


def test_a_model_that_is_not_known_gets_the_parts_one_by_one(load_plugin, launches, monkeypatch):
    model = model_of("qwen3", monkeypatch, layers=1)
    block = model.layers[0].mlp

    def forward(self, hidden, _):
        logits = self.gate(hidden)[0].neg_()
        routed = self.topk(hidden, logits)
        routed.topk_ids[:, -1] = -1
        return self.experts(hidden, routed)

    block.__class__ = type("Newer", (type(block),), {"forward": forward})
    assert_same_steps(model, load_plugin)
    assert launches.during(step, model, 12) == "norm norm Gate Router Sorter GEMM Activation GEMM Combine norm"


def off_loading_model(patch):
    """Its experts mark the slots that they leave to the CPU, in the router's own ids."""
    model = model_of("qwen3", patch, layers=1)
    experts = model.layers[0].mlp.experts
    plain = experts.run_moe_core

    def off_load_half(dispatch_output):
        ids = dispatch_output.topk_output.topk_ids
        ids.masked_fill_(ids % 2 == 1, -1)
        return plain(dispatch_output)

    experts.run_moe_core = off_load_half
    experts.moe_runner_config.num_local_experts //= 2
    return model, experts.quant_method


def test_slots_that_an_unknown_method_marks_are_skipped(load_plugin, launches, monkeypatch):
    model, method = off_loading_model(monkeypatch)
    method.__class__ = type("OffLoading", (type(method),), {})
    assert_same_steps(model, load_plugin)
    assert "Router+gate Sorter GEMM" in launches.during(step, model, 12)


def test_the_check_finds_slots_that_a_known_method_starts_to_mark(load_plugin, checked, monkeypatch):
    model, _ = off_loading_model(monkeypatch)
    load_plugin(model, MOEGEN_PLUGIN="check")
    step(model, 12), step(model, 12)
    check.after_step()
    assert checked.counts("Sum")[2] > 0


@torch.no_grad()
def test_layers_that_are_run_in_pieces_do_not_each_keep_their_rows(load_plugin, monkeypatch):
    model = model_of("qwen3", monkeypatch, layers=3)
    load_plugin(model, MOEGEN_PLUGIN="1")
    hidden = normal(12, model.config.hidden_size).bfloat16()
    normed = [weakref.ref(layer.post_attention_layernorm(hidden, hidden.clone())[0]) for layer in model.layers]
    assert [rows() for rows in normed[:-1]] == [None, None]


@torch.no_grad()
def test_deterministic_inference_gives_the_same_bits_by_every_way_through_a_block(load_plugin, monkeypatch):
    monkeypatch.setattr(_parts, "is_deterministic", lambda: True)
    model = model_of("deepseek", monkeypatch, layers=1)
    load_plugin(model, MOEGEN_PLUGIN="1")
    block, hidden = model.layers[0].mlp, normal(12, model.config.hidden_size).bfloat16()
    assert torch.equal(block(hidden.clone()), type(block).forward(block, hidden.clone()))


def test_a_gate_that_caps_its_logits_stays_the_models(load_plugin, said, monkeypatch):
    model = model_of("glm", monkeypatch, layers=1)
    gate = model.layers[0].mlp.gate
    plain = gate.forward
    gate.forward = lambda hidden: 30 * torch.tanh(plain(hidden) / 30)
    assert_same_steps(model, load_plugin)
    assert said == ["moe-gen leaves the gate to the engine: the engine gives other logits on a probe batch"]


def halved_activation(patch):
    stock = fused_moe.silu_and_mul
    patch.setattr(fused_moe, "silu_and_mul", functools.wraps(stock)(lambda *a, **k: stock(*a, **k).div_(2)))


def halved_sum(patch):
    stock = fused_moe.moe_combine_topk
    patch.setattr(fused_moe, "moe_combine_topk", functools.wraps(stock)(lambda *a, **k: stock(*a, **k).div_(2)))


def new_sum_argument(patch):
    stock = fused_moe.moe_combine_topk
    patch.setattr(fused_moe, "moe_combine_topk", lambda factor=0.5, **k: stock(**k).mul_(factor))


@pytest.mark.parametrize("release", [halved_activation, halved_sum, new_sum_argument])
def test_what_a_release_changes_still_takes_effect(release, load_plugin, said, monkeypatch):
    release(monkeypatch)
    assert_same_steps(model_of("deepseek", monkeypatch), load_plugin)
    assert len(said) == 1


@pytest.mark.parametrize(("family", "fp8", "is_sorted"), [("deepseek", True, True), ("afmoe", False, False)])
def test_the_check_compares_every_part(family, fp8, is_sorted, load_plugin, expert_kernels, checked, monkeypatch):
    expert_kernels.is_sorted = is_sorted
    model = model_of(family, monkeypatch, fp8=fp8, layers=1)
    load_plugin(model, MOEGEN_PLUGIN="check")
    for rows in (30, 12, 5):
        step(model, rows)
    check.after_step()
    assert checked.latest().startswith("moe-gen's check found no real difference")
    assert [checked.counts(part)[0] for part in ("Norm", "Gate", "Router", "Sort", "Activation", "Sum")] == [3] * 6
    assert "not compared" not in checked.latest()


def pending_sum():
    outputs = normal(4, 3, 16).mul(8).round()
    parts = Unsummed(outputs, None, 1.0, None, lambda rows, out: torch.sum(rows, 1, out=out))
    return outputs, PendingSum.of(ServedSum(""), parts, torch.empty(4, 16), True)


def test_what_is_added_after_the_block_is_read_at_once():
    (outputs, pending), added = pending_sum(), torch.ones(4, 16)
    total = pending + added
    added.zero_()
    assert torch.equal(total, outputs.sum(1) + 1)


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x.view(4, 16)[..., :16].contiguous() * 2,
        lambda x: x[1:] + 1,
        lambda x: x.view(8, 8).sum(0),
        lambda x: torch.cat([x, x]),
        lambda x: torch.add(x, torch.ones(4, 16), alpha=2),
        lambda x: (x + torch.ones(4, 16)) + (x + torch.ones(16)),
        lambda x: x.add_(torch.ones(4, 16)).add_(torch.ones(4, 16)) * x,
        lambda x: torch.ones(4, 16).add_(x),
        lambda x: x.view(torch.int32).float(),
        torch.ops.aten.neg.default,
    ],
)
@pytest.mark.parametrize("place", [ServedLayer, contextlib.nullcontext])
def test_a_pending_sum_is_the_sum_to_any_torch_code(use, place):
    outputs, pending = pending_sum()
    with place():
        torch.testing.assert_close(use(pending), use(outputs.sum(1)))
