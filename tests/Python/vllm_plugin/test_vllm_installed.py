"""moegen.vllm and its plugin, against an installed vLLM. Tensors are on the CPU, so its torch code is the reference."""

import functools
import importlib.util
import json
import sys
from types import SimpleNamespace

import pytest
import torch
from engine_checks import assert_same_routing, needs_interpreter, normal, parameters, some_bias
from load_checks import check_record_and_switch, served_app
from vllm_fixtures import BIAS, EXPERTS, GROUPED, LOGITS, ROWS, TOP_K, runner_of, worker_with

import moegen.vllm
from moegen._engines import check

# isort: split

from vllm import _custom_ops
from vllm.forward_context import get_forward_context, set_forward_context
from vllm.model_executor.layers.fused_moe.moe_align_block_size import moe_align_block_size
from vllm.model_executor.layers.fused_moe.router import (
    dsv4_topk,
    fused_topk_bias_router,
    fused_topk_router,
    grouped_topk_router,
)
from vllm.model_executor.layers.fused_moe.router.gate_linear import GateLinear
from vllm.model_executor.layers.fused_moe.router.router_factory import create_fused_moe_router


@pytest.mark.parametrize(
    "theirs",
    [
        fused_topk_router.fused_topk,
        fused_topk_bias_router.fused_topk_bias,
        grouped_topk_router.grouped_topk,
        dsv4_topk.dsv4_topk,
        dsv4_topk.can_use_dsv4_topk,
        moe_align_block_size,
    ],
    ids=lambda function: function.__name__,
)
def test_signatures_are_vllms(theirs):
    assert parameters(getattr(moegen.vllm, theirs.__name__)) == parameters(theirs)


@pytest.mark.parametrize("score", ["softmax", "sigmoid"])
@pytest.mark.parametrize("bias", [None, BIAS], ids=["plain", "biased"])
@pytest.mark.parametrize("renormalize", [False, True])
@pytest.mark.parametrize("scale", [1.0, 2.5])
class TestAgainstTorch:
    @pytest.mark.parametrize(("groups", "kept"), [(1, 1), (4, 2), (8, 3)])
    def test_grouped_topk(self, score, bias, renormalize, scale, groups, kept):
        arguments = LOGITS, LOGITS, TOP_K, renormalize, groups, kept, score, scale, bias, torch.arange(ROWS) % 5 == 0
        assert_same_routing(moegen.vllm.grouped_topk(*arguments), grouped_topk_router.grouped_topk(*arguments))

    def test_fused_topk_bias(self, score, bias, renormalize, scale):
        arguments = LOGITS, LOGITS, score, bias, TOP_K, renormalize, torch.int64, None, None, scale
        got, want = moegen.vllm.fused_topk_bias(*arguments), fused_topk_bias_router.fused_topk_bias(*arguments)
        assert_same_routing(got, want)
        assert got[1].dtype == want[1].dtype


@needs_interpreter
@pytest.mark.parametrize("image_sentinel_lo", [0, 3])
def test_dsv4_topk_against_the_triton_kernel(image_sentinel_lo, monkeypatch):
    import triton

    # A second copy of the module, since the kernel is defined only where there is a GPU.
    platform = SimpleNamespace(is_cuda=lambda: True, is_arch_support_pdl=lambda: False)
    theirs = importlib.util.module_from_spec(dsv4_topk.__spec__)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "vllm.platforms", SimpleNamespace(current_platform=platform))
        patch.setitem(sys.modules, "vllm.triton_utils", SimpleNamespace(triton=triton, tl=triton.language))
        theirs.__spec__.loader.exec_module(theirs)
    tokens = torch.arange(ROWS)
    arguments = normal(ROWS, 256), some_bias(256), torch.int64, 1.5, tokens > 9, tokens, some_bias(256, 2)
    assert_same_routing(*(module.dsv4_topk(*arguments, image_sentinel_lo) for module in (moegen.vllm, theirs)))


@pytest.mark.parametrize("rows", [0, 1, 7, 8, 50])
@pytest.mark.parametrize("pad", [False, True])
def test_align_gives_vllms_lengths(rows, pad, monkeypatch):
    monkeypatch.setattr(_custom_ops, "moe_align_block_size", lambda *_: None)
    arguments = torch.zeros(rows, TOP_K, dtype=torch.int32), 16, EXPERTS, None, pad
    got, want = moegen.vllm.moe_align_block_size(*arguments), moe_align_block_size(*arguments)
    assert [(part.shape, part.dtype) for part in got] == [(part.shape, part.dtype) for part in want]


def test_the_plugin_is_off_unless_asked_for(load_plugin):
    load_plugin()
    assert type(create_fused_moe_router(TOP_K, EXPERTS)) is fused_topk_router.FusedTopKRouter


@pytest.mark.parametrize(
    "fields",
    [
        {"e_score_correction_bias": BIAS, "routed_scaling_factor": 2.5},
        {"e_score_correction_bias": BIAS, "num_fused_shared_experts": 2, "shared_expert_weight": 0.4},
        {"e_score_correction_bias": BIAS, "scoring_func": "sigmoid", "routed_scaling_factor": 2.5, **GROUPED},
        {"renormalize": False, "routed_scaling_factor": 16.0, **GROUPED},
    ],
    ids=["biased", "shared", "grouped-biased", "grouped"],
)
def test_the_factory_builds_routers_that_agree_with_vllms(fields, load_plugin, said):
    theirs = create_fused_moe_router(TOP_K, EXPERTS, **fields)
    load_plugin(MOEGEN_PLUGIN="1")
    ours = create_fused_moe_router(TOP_K, EXPERTS, **fields)
    assert type(ours).__module__.startswith("moegen")
    assert isinstance(ours, type(theirs))
    assert ours.routing_method_type == theirs.routing_method_type
    assert ours.supports_monolithic_kernels
    captured = []
    ours.set_capture_fn(captured.append)
    got = ours.select_experts(LOGITS, LOGITS, torch.int64)
    assert_same_routing(got, theirs.select_experts(LOGITS, LOGITS, torch.int64))
    assert torch.equal(captured[0], got[1])
    assert not said


def test_the_plain_router_and_function_read_the_batchs_padding(load_plugin, vllm_config, said):
    load_plugin(MOEGEN_PLUGIN="1")
    router = create_fused_moe_router(TOP_K, EXPERTS, scoring_func="sigmoid")
    want = fused_topk_bias_router.fused_topk_bias(LOGITS, LOGITS, "sigmoid", None, TOP_K, True)
    want[1][7:] = -1
    with set_forward_context(None, vllm_config):
        get_forward_context().is_padding = torch.arange(64) >= 7
        assert_same_routing(router.select_experts(LOGITS, LOGITS), want)
        assert_same_routing(moegen.vllm.fused_topk(LOGITS, LOGITS, TOP_K, True, scoring_func="sigmoid"), want)
    assert not said


@pytest.mark.parametrize("image_sentinel_lo", [0, 20])
def test_a_hash_layer_reads_its_table(image_sentinel_lo, load_plugin, said):
    load_plugin(MOEGEN_PLUGIN="1")
    table, tokens = normal(40, EXPERTS).topk(TOP_K).indices.int(), torch.arange(ROWS) % 8
    images = {"bias_vl": BIAS, "image_sentinel_lo": image_sentinel_lo} if image_sentinel_lo else {}
    router = create_fused_moe_router(TOP_K, EXPERTS, scoring_func="sqrtsoftplus", hash_indices_table=table, **images)
    assert torch.equal(router.select_experts(LOGITS, LOGITS, input_ids=tokens)[1], table[tokens])
    assert not said


@pytest.mark.parametrize("groups", [5, EXPERTS])
def test_odd_groups_are_left_to_vllm_with_one_line(groups, load_plugin, said):
    fields = {**GROUPED, "num_expert_group": groups, "topk_group": 4, "e_score_correction_bias": BIAS}
    theirs = create_fused_moe_router(TOP_K, EXPERTS, **fields)
    load_plugin(MOEGEN_PLUGIN="1")
    for _ in range(2):
        ours = create_fused_moe_router(TOP_K, EXPERTS, **fields)
        assert_same_routing(ours.select_experts(LOGITS, LOGITS), theirs.select_experts(LOGITS, LOGITS))
    assert len(said) == 1


def test_a_custom_routing_function_in_vllms_router(vllm_config):
    route = moegen.vllm.custom_routing_function({"bias": BIAS}, score="sigmoid", bias="score")
    got = create_fused_moe_router(TOP_K, EXPERTS, custom_routing_function=route).select_experts(LOGITS, LOGITS)
    assert_same_routing(got, fused_topk_bias_router.fused_topk_bias(LOGITS, LOGITS, "sigmoid", BIAS, TOP_K, True))


def test_the_sort_takes_hold_under_vllms_function(load_plugin, said):
    load_plugin(MOEGEN_PLUGIN="1")
    ids, local = LOGITS.topk(TOP_K).indices.int(), (torch.arange(EXPERTS, dtype=torch.int32) - 16).clamp(min=-1)
    for more in ((), (None, True), (local, False, True)):
        torch.testing.assert_close(
            *(f(ids, 16, EXPERTS, *more) for f in (moe_align_block_size, moegen.vllm.moe_align_block_size))
        )
    assert not said
    moe_align_block_size(ids, 16, EXPERTS, return_scatter_idx=True)
    for rows in (2, 3):
        moe_align_block_size(ids[:rows, None], 16, EXPERTS)
    assert len(said) == 2


@pytest.mark.parametrize(("rows", "bias", "is_ours"), [(64, False, True), (65, False, False), (4, True, False)])
def test_the_gate_takes_few_rows(rows, bias, is_ours, load_plugin, monkeypatch):
    load_plugin(MOEGEN_PLUGIN="1")
    gate = GateLinear(64, EXPERTS, bias=bias, out_dtype=torch.float32, params_dtype=torch.bfloat16)
    gate.weight.data, hidden = normal(EXPERTS, 64, seed=3).bfloat16(), normal(rows, 64).bfloat16()
    with torch.no_grad():
        gate(hidden)
        monkeypatch.setattr(GateLinear, "forward", lambda *_: (torch.zeros(1), None))
        output = gate(hidden)
    if is_ours:
        torch.testing.assert_close(output, (hidden.float() @ gate.weight.data.float().T, None))
    else:
        assert output == (torch.zeros(1), None)


def test_a_distribution_file_goes_by_layer(load_plugin, tmp_path):
    source = tmp_path / "load.json"
    source.write_text(json.dumps(["real", "uniform", [0] * 28 + [1] * 4, "real"]))
    load_plugin(MOEGEN_DISTRIBUTION=str(source))
    worker = worker_with(*(runner_of(index, **GROUPED) for index in (1, 2, 3)))
    assert all(runner.moe_config.require_decomposed_backend for runner in worker.get_model())
    with pytest.raises(moegen.Error, match="layer 1: the model ran without calling its router"):
        worker.compile_or_warm_up_model()

    routers = [runner.router for runner in worker.get_model()]
    first, second = ([router.select_experts(LOGITS, LOGITS) for router in routers] for _ in range(2))
    worker.compile_or_warm_up_model()
    assert not torch.equal(first[0][1], second[0][1])
    assert first[1][1].unique().tolist() == [28, 29, 30, 31]
    assert_same_routing(first[2], grouped_topk_router.grouped_topk(LOGITS, LOGITS, TOP_K, True, 4, 2))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (None, "no layer"),
        ({"is_monolithic": True}, "routes for itself"),
        ({"custom_routing_function": print}, "routing function of its own"),
    ],
)
def test_a_distribution_that_cannot_be_applied_is_an_error(fields, words, load_plugin):
    load_plugin(MOEGEN_DISTRIBUTION="uniform")
    with pytest.raises(moegen.Error, match=words):
        worker_with(*([] if fields is None else [runner_of(0, **fields)]))


def test_the_load_is_switched_and_saved_through_vllms_own_endpoint(load_plugin, tmp_path):
    from fastapi import FastAPI
    from vllm.entrypoints.serve.dev.rpc.api_router import attach_router

    load_plugin(MOEGEN_DISTRIBUTION="real")
    worker = worker_with(*(runner_of(index, **GROUPED) for index in (1, 2, 3)))

    async def collective_rpc(method, timeout, args, kwargs):
        return [getattr(worker, method)(*args, **kwargs)]

    def step():
        return [runner.router.select_experts(LOGITS, LOGITS)[1] for runner in worker.get_model()]

    app = FastAPI()
    attach_router(app)
    app.state.engine_client = SimpleNamespace(collective_rpc=collective_rpc)
    step()
    worker.compile_or_warm_up_model()
    with served_app(app) as url:
        check_record_and_switch(url, step, tmp_path)


@pytest.mark.parametrize("mode", ["1", "check"])
def test_gpt_oss_gets_its_routing_objects_from_moegen(mode, load_plugin, checked, said, monkeypatch):
    from vllm.utils.import_utils import import_triton_kernels

    import_triton_kernels()
    routing = importlib.import_module("triton_kernels.routing")
    monkeypatch.setattr("vllm.utils.import_utils.get_triton_kernels_version", lambda: "3.5.1")
    # Its torch code counts with histc, which takes no integers on the CPU.
    monkeypatch.setattr(torch, "histc", lambda ids, bins, **_: ids.bincount(minlength=bins))
    monkeypatch.setattr(routing, "routing", functools.wraps(routing.routing)(functools.partial(routing.routing_torch)))
    want = routing.routing(LOGITS, TOP_K, False)
    load_plugin(MOEGEN_PLUGIN=mode)
    runner = runner_of(0, is_monolithic=True)
    experts = type("OAITritonMxfp4ExpertsMonolithic", (), {})()
    runner._quant_method.moe_kernel = SimpleNamespace(is_monolithic=True, fused_experts=experts)
    runner.routed_experts.forward_monolithic = lambda router_logits, **_: routing.routing(
        router_logits, TOP_K, sm_first=False
    )
    worker_with(runner)
    data, gather, _ = runner._apply_quant_method(LOGITS, LOGITS, None)[1]
    assert runner.moegen_layer.router.is_ours
    assert not said
    torch.testing.assert_close(data.gate_scal, want[0].gate_scal)
    assert torch.equal(gather.src_indx // TOP_K, want[1].src_indx // TOP_K)
    if mode == "check":
        check.after_step()
        assert checked.counts("Router")[:4] == [1, ROWS, 0, 0]
