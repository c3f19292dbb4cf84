"""Whole layers of an installed vLLM, with the plugin and without."""

import pkgutil

import pytest
import torch
from expert_stand_ins import SIZE, assert_same_rows
from vllm_fixtures import EXPERTS, runner_of
from vllm_models import decoder, step, use_powers_of_two

import moegen
from moegen._engines import check, gate

# isort: split

from vllm import _custom_ops, envs
from vllm.compilation.passes.utility.fix_functionalization import FixFunctionalizationPass
from vllm.config import CompilationMode, CUDAGraphMode
from vllm.distributed.eplb.eplb_state import EplbLayerState
from vllm.lora.layers import FusedMoE3DWithLoRA, FusedMoEWithLoRA
from vllm.model_executor.layers.fused_moe import expert_substitution
from vllm.model_executor.layers.fused_moe.experts.triton_moe import TritonExperts
from vllm.model_executor.layers.fused_moe.router import base_router
from vllm.model_executor.layers.fused_moe.runner.moe_runner import MoERunner
from vllm.model_executor.layers.fused_moe.runner.shared_experts import SharedExperts

pytestmark = pytest.mark.usefixtures("expert_kernels")

ROWS = (70, 12, 1, 2, 30)
FP8_SHARE = 0.08


@pytest.fixture(autouse=True)
def eager(vllm_config):
    vllm_config.compilation_config.mode = CompilationMode.NONE


@pytest.fixture
def compiled(vllm_config, monkeypatch, tmp_path):
    """Called once the model without the plugin has run, since vLLM's own op has no kernel for the CPU."""

    def turn_on():
        config = vllm_config.compilation_config
        config.mode, config.cudagraph_mode, config.backend = (
            CompilationMode.VLLM_COMPILE,
            CUDAGraphMode.NONE,
            "inductor",
        )
        config.compile_ranges_endpoints, config.compile_sizes, config.splitting_ops = [1024], [], []
        monkeypatch.setenv("VLLM_CACHE_ROOT", str(tmp_path))
        # This pass looks for vLLM's CUDA ops.
        monkeypatch.setattr(FixFunctionalizationPass, "__call__", lambda *_: None)
        torch._dynamo.reset()

    return turn_on


def assert_same_steps(model, wanted, share=0.03):
    for rows, want in zip(ROWS, wanted, strict=True):
        for pair in zip(step(model, rows), want, strict=True):
            assert_same_rows(*pair, share)


@pytest.mark.parametrize(
    ("options", "chain"),
    [
        ({"gate": "inside"}, "Router+gate+sort GEMM Activation GEMM Combine"),
        ({"gate": "inside", "shared": True}, "Router+gate+sort GEMM Activation GEMM Combine+shared"),
        ({"gate": "outside", "shared": True}, "Gate Router Sorter GEMM Activation GEMM Combine+shared"),
        ({"gate": "inside", "fp8": True}, "Router+gate+sort Dispatch+fp8 GEMM Activation+fp8 GEMM Combine"),
    ],
    ids=str,
)
def test_an_eager_layer_keeps_only_its_gemms(options, chain, load_plugin, launches, said):
    stock = decoder(**options)
    wanted = [step(stock, rows) for rows in ROWS]
    load_plugin(MOEGEN_PLUGIN="1")
    model = decoder(**options)
    assert_same_steps(model, wanted, FP8_SHARE if "fp8" in options else 0.03)
    assert launches.during(step, model, 12) == chain
    assert not said


def test_rows_that_need_no_sort_get_none_and_many_keep_vllms_gate(load_plugin, launches):
    load_plugin(MOEGEN_PLUGIN="1")
    model = decoder(gate="inside")
    step(model, 70), step(model, 70)
    assert launches.during(step, model, 2) == "Router+gate GEMM Activation GEMM Combine"
    assert launches.during(step, model, 70) == "Router Sorter GEMM Activation GEMM Combine"


def test_the_gate_takes_more_rows_with_its_router_than_alone(load_plugin, launches, monkeypatch):
    monkeypatch.setattr(gate, "is_hopper", lambda _: True)
    monkeypatch.setattr(gate, "_MOST_PRODUCTS", 0)
    monkeypatch.setattr(gate, "_MOST_JOINED_PRODUCTS", 3 * 70 * EXPERTS * SIZE)
    load_plugin(MOEGEN_PLUGIN="1")
    joined, alone = decoder(gate="inside"), decoder(gate="outside")
    for model in (joined, alone) * 2:
        step(model, 70)
    assert launches.during(step, joined, 70).startswith("Router+gate+sort GEMM")
    assert launches.during(step, joined, 71).startswith("Router Sorter GEMM")
    assert launches.during(step, alone, 70).startswith("Router Sorter GEMM")


def test_the_shared_expert_starts_ahead_of_an_outer_gate(load_plugin, compiled, launches, monkeypatch):
    monkeypatch.setattr(SharedExperts, "maybe_forward_async", launches.of("fork", lambda *_: False))
    compiled()
    load_plugin(MOEGEN_PLUGIN="1")
    model = decoder(gate="outside", shared=True)
    step(model, 70), step(model, 12)
    assert launches.during(step, model, 12).startswith("Norm fork Router+gate+sort GEMM")


def test_the_activation_quantises_when_vllm_would_in_a_kernel_of_its_own(load_plugin, launches, monkeypatch):
    use_powers_of_two(monkeypatch, True)
    stock = decoder(gate="inside", fp8=True)
    wanted = [step(stock, rows) for rows in ROWS]
    assert "GEMM silu fp8 GEMM" in launches.during(step, stock, 12)
    load_plugin(MOEGEN_PLUGIN="1")
    model = decoder(gate="inside", fp8=True)
    assert_same_steps(model, wanted, FP8_SHARE)
    assert "GEMM Activation+fp8 GEMM" in launches.during(step, model, 12)


@pytest.mark.parametrize(
    ("options", "chain"),
    [
        ({"gate": "inside"}, "Norm Router+gate+sort GEMM Activation GEMM Combine+norm"),
        (
            {"gate": "outside", "shared": True, "fp8": True},
            "Norm+fp8 Router+gate+sort GEMM Activation+fp8 GEMM Combine+shared+norm",
        ),
        (
            {"gate": "widened", "shared": True, "between": "norm"},
            "Norm Router+gate+sort GEMM Activation GEMM Combine+shared+norm",
        ),
        ({"gate": "outside", "between": "reduce"}, "Norm Router+gate+sort GEMM Activation GEMM Combine"),
    ],
    ids=str,
)
def test_a_compiled_layer_takes_in_its_gate_and_both_norms(options, chain, load_plugin, compiled, launches, said):
    stock = decoder(**options)
    wanted = [step(stock, rows) for rows in ROWS]
    compiled()
    load_plugin(MOEGEN_PLUGIN="1")
    model = decoder(**options)
    assert_same_steps(model, wanted, FP8_SHARE if "fp8" in options else 0.03)
    assert launches.during(step, model, 12) == chain
    assert not said


def test_graphs_compiled_with_the_plugin_are_kept_apart(load_plugin):
    factors = envs.compile_factors()
    load_plugin(MOEGEN_PLUGIN="1")
    decoder(gate="inside")
    assert envs.compile_factors() != factors


@pytest.mark.parametrize("fp8", [False, True])
def test_two_ranks_that_share_out_the_experts_sum_to_the_whole(fp8, load_plugin, launches):
    stock = decoder(gate="inside", fp8=fp8)
    load_plugin(MOEGEN_PLUGIN="1")
    ranks = [decoder(gate="inside", fp8=fp8, rank=rank) for rank in (0, 1)]
    for rows, padding in ((70, None), (12, 3), (1, None), (30, 1)):
        live = rows - (padding or 0)
        parts = [step(rank, rows, padding, "block") for rank in ranks]
        assert not sum(parts)[live:].any()
        assert_same_rows(sum(parts)[:live], step(stock, rows, padding, "block")[:live], FP8_SHARE if fp8 else 0.03)
    assert launches.during(step, ranks[1], 1).startswith("Router+gate+sort")


def test_a_rank_whose_first_sums_are_zeros_gives_the_same_bits_from_then_on(load_plugin):
    load_plugin(MOEGEN_PLUGIN="1")
    model = decoder(gate="inside", shared=True, rank=1)
    step(model, 12, 12, "block")
    assert torch.equal(step(model, 12, 0, "block"), step(model, 12, 0, "block"))


@pytest.mark.parametrize("first_padding", [0, 12])
def test_pruned_experts_give_their_constants(first_padding, load_plugin, monkeypatch):
    """vLLM rewrites their ids in place and adds to the sum, which a first batch of padding does not show."""
    spec = expert_substitution.ExpertSubstitutionSpec(dict.fromkeys((0, 1), EXPERTS // 2))
    monkeypatch.setattr(expert_substitution, "get_expert_substitution_spec", lambda _: spec)
    stock = decoder(gate="inside")
    load_plugin(MOEGEN_PLUGIN="1")
    model = decoder(gate="inside")
    step(model, 12, first_padding, "block")
    for rows in ROWS:
        assert_same_rows(step(model, rows, part="block"), step(stock, rows, part="block"))


def test_lora_takes_a_models_own_runner(load_plugin):
    """As the transformers backend has. vLLM would serve an adapter without its experts' part."""
    load_plugin(MOEGEN_PLUGIN="1")
    runner = runner_of(0, runner_cls=type("OwnRunner", (MoERunner,), {}))
    for wrapper, packed in ((FusedMoEWithLoRA, ["w1", "w3"]), (FusedMoE3DWithLoRA, ["w13"])):
        assert wrapper.can_replace_layer(runner, None, packed)
        assert not wrapper.can_replace_layer(runner.routed_experts, None, packed)


def test_the_all_reduce_of_tensor_parallel_ranks_gets_the_whole_sum(load_plugin, monkeypatch):
    reduced = []
    monkeypatch.setattr(
        f"{MoERunner.__module__}.tensor_model_parallel_all_reduce",
        lambda rows: reduced.append(rows.clone()) or 2 * rows,
    )
    stock = decoder(gate="inside", shared=True)
    load_plugin(MOEGEN_PLUGIN="1")
    model = decoder(gate="inside", shared=True)
    for each in (stock, model):
        each.block.experts.moe_config.moe_parallel_config.tp_size = 2
    want = step(stock, 12, part="block")
    for _ in range(3):
        assert_same_rows(step(model, 12, part="block"), want)
        assert_same_rows(reduced[-1], reduced[0])
    assert len(reduced) == 4


def place_in_torch(topk_ids, expert_load_view, logical_to_physical_map, logical_replica_count, **_):
    draws = (torch.arange(len(topk_ids)) * 2654435769 % 2**32)[:, None] % logical_replica_count[topk_ids]
    placed = logical_to_physical_map[topk_ids, draws].masked_fill(topk_ids < 0, -1).to(topk_ids.dtype)
    expert_load_view += placed[placed >= 0].bincount(minlength=len(expert_load_view))
    return placed


def with_eplb(model):
    """Expert e has the places e and e + 1, which hold other weights here, so a wrong replica shows."""
    ids = torch.arange(EXPERTS)
    model.block.experts.router.eplb_state = state = EplbLayerState()
    state.logical_to_physical_map, state.logical_replica_count = torch.stack([ids, (ids + 1) % EXPERTS], 1), 1 + ids % 2
    state.expert_load_view, state.should_record_tensor = torch.zeros(EXPERTS, dtype=torch.int32), torch.tensor(True)
    state.num_unpadded_tokens_tensors = [torch.tensor(0)]
    return model, state.expert_load_view


@pytest.mark.parametrize("mode", ["1", "check"])
def test_the_router_takes_the_eplb_step(mode, load_plugin, launches, checked, said, monkeypatch):
    monkeypatch.setattr(base_router, "eplb_map_to_physical_and_record", launches.of("EPLB", place_in_torch))
    stock, wanted_load = with_eplb(decoder(gate="inside"))
    load_plugin(MOEGEN_PLUGIN=mode)
    model, load = with_eplb(decoder(gate="inside"))
    for rows in ROWS[:2] * 2:
        assert_same_rows(*(step(each, rows, padding=2)[0][:-2] for each in (model, stock)))
    assert torch.equal(load, wanted_load)
    assert not said
    if mode == "1":
        assert launches.during(step, model, 12, 2).startswith("Router+gate+sort GEMM")
    else:
        check.after_step()
        assert checked.counts("Router")[:4] == [4, 2 * (68 + 10), 0, 0]


def test_ids_that_are_captured_are_logical_ones(load_plugin, launches, monkeypatch):
    monkeypatch.setattr(base_router, "eplb_map_to_physical_and_record", launches.of("EPLB", place_in_torch))
    load_plugin(MOEGEN_PLUGIN="1")
    captured, models = [], [decoder(gate="inside"), with_eplb(decoder(gate="inside"))[0]]
    for model in models:
        model.block.experts.router.set_capture_fn(captured.append)
        step(model, 12, 2)
    assert torch.equal(*captured)
    assert "EPLB" in launches


@pytest.mark.parametrize(
    ("file", "name"), [("llama4", "Llama4MoE.custom_routing_function"), ("cohere2_moe", "token_choice_with_bias")]
)
def test_a_models_own_routing_function_is_replaced(file, name, load_plugin, launches, said):
    function = pkgutil.resolve_name(f"vllm.model_executor.models.{file}:{name}")
    options = {"gate": "inside", "custom_routing_function": getattr(function, "__wrapped__", function)}
    stock = decoder(**options)
    wanted = [step(stock, rows) for rows in ROWS]
    load_plugin(MOEGEN_PLUGIN="1")
    model = decoder(**options)
    assert_same_steps(model, wanted)
    assert launches.during(step, model, 12).startswith("Router+gate+sort")
    assert not said


def test_padding_leaves_the_other_rows_alone(load_plugin, launches):
    load_plugin(MOEGEN_PLUGIN="1")
    model = decoder(gate="inside", shared=True)
    want = [step(model, 12) for _ in range(2)][-1][0]
    assert torch.equal(step(model, 12, padding=5)[0][:7], want[:7])
    assert launches.during(step, model, 12, 5).startswith("Router+gate+sort")


def test_the_line_counts_what_is_joined(load_plugin, compiled, reported):
    compiled()
    load_plugin(MOEGEN_PLUGIN="1")
    model = decoder(gate="outside")
    step(model, 12), step(model, 12)
    model.worker[0].compile_or_warm_up_model()
    assert reported == [
        "moe-gen runs 1 of 1 routers, 1 of 1 gates, 1 of 1 sorts, 1 of 1 activations, 1 of 1 sums and 1 of 1 norms. "
        "One call runs the gate and the router in 1 layer, and the sum and the next norm in 1 layer."
    ]


def halved_activation(patch):
    stock = TritonExperts.activation

    def activation(self, activation, output, input, **kwargs):  # noqa: A002
        stock(self, activation, output, input, **kwargs)
        output /= 2

    patch.setattr(TritonExperts, "activation", activation)


def halved_sum(patch):
    stock = _custom_ops.moe_sum
    patch.setattr(_custom_ops, "moe_sum", lambda outputs, *more: stock(outputs / 2, *more))


def halved_shared_expert(patch):
    patch.setattr(MoERunner, "_maybe_reduce_shared_expert_output", lambda _, shared, __: shared / 2)


def step_after_the_sum(patch):
    patch.setattr(MoERunner, "_maybe_combine", lambda _, shared, routed: (shared, routed.div_(2)))


def step_after_the_gate(patch):
    patch.setattr(MoERunner, "_maybe_dispatch", lambda _, hidden, logits: (hidden, -logits, None))


@pytest.mark.parametrize(
    "release", [halved_activation, halved_sum, halved_shared_expert, step_after_the_sum, step_after_the_gate]
)
def test_what_a_release_changes_still_takes_effect(release, load_plugin, monkeypatch):
    release(monkeypatch)
    stock = decoder(gate="inside", shared=True)
    wanted = [step(stock, rows) for rows in ROWS]
    load_plugin(MOEGEN_PLUGIN="1")
    assert_same_steps(decoder(gate="inside", shared=True), wanted)


@pytest.mark.parametrize("rank", [None, 1])
def test_the_check_compares_every_part_of_a_compiled_layer(rank, load_plugin, compiled, checked, said):
    compiled()
    load_plugin(MOEGEN_PLUGIN="check")
    model = decoder(gate="outside", shared=True, fp8=True, rank=rank)
    for rows, padding in ((30, None), (12, 3), (5, None)):
        step(model, rows, padding)
    check.after_step()
    assert checked.latest().startswith("moe-gen's check found no real difference")
    assert [checked.counts(part)[0] for part in ("Norm", "Gate", "Router", "Sort", "Activation", "Sum")] == [3] * 6
    assert "not compared" not in checked.latest()
    assert not said


@pytest.mark.parametrize(("part", "kind"), [("Activation", moegen.Activation), ("Sum", moegen.Combine)])
def test_the_check_finds_a_fault_that_the_probe_did_not_see(part, kind, load_plugin, checked, monkeypatch):
    load_plugin(MOEGEN_PLUGIN="check")
    model, call = decoder(gate="inside"), kind.__call__
    step(model, 12), step(model, 12)

    def faulty(*args, **kwargs):
        outputs = call(*args, **kwargs)
        (outputs if isinstance(outputs, torch.Tensor) else outputs[0])[3] *= 1.1
        return outputs

    monkeypatch.setattr(kind, "__call__", faulty)
    step(model, 12)
    check.after_step()
    assert "found 1 real difference" in checked.latest()
    assert checked.counts(part)[2] == 1
