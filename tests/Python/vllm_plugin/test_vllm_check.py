"""MOEGEN_PLUGIN=check in an installed vLLM."""

import functools
import logging

import pytest
import torch
from engine_checks import normal
from test_vllm_startup import HIDDEN, layer, new_gate_scale, new_temperature
from vllm_fixtures import BIAS, EXPERTS, GROUPED, LOGITS, ROWS, TOP_K, align_in_python, worker_with

from moegen._engines import check

# isort: split

from vllm import _custom_ops
from vllm.forward_context import get_forward_context, set_forward_context
from vllm.model_executor.layers.fused_moe.moe_align_block_size import moe_align_block_size
from vllm.model_executor.layers.fused_moe.router import base_router
from vllm.model_executor.layers.fused_moe.router.router_factory import create_fused_moe_router
from vllm.v1.worker.gpu_worker import Worker


@pytest.fixture(autouse=True)
def steps(monkeypatch, checked):
    @torch.inference_mode()
    def execute_model(worker, hidden):
        return [runner._apply_quant_method(hidden, runner.gate(hidden)[0], None) for runner in worker.get_model()]

    monkeypatch.setattr(Worker, "execute_model", execute_model)
    return execute_model


def test_plugin_1_checks_nothing_and_follows_no_step(load_plugin, steps):
    load_plugin(MOEGEN_PLUGIN="1")
    assert not check.is_on
    assert Worker.execute_model is steps


def test_each_part_of_each_layer_is_counted(load_plugin, checked, reported):
    load_plugin(MOEGEN_PLUGIN="check")
    worker = worker_with(layer(0), layer(1, e_score_correction_bias=BIAS, scoring_func="sigmoid", **GROUPED))
    for _ in range(2):
        worker.execute_model(HIDDEN)
    worker.compile_or_warm_up_model()
    assert ". MOEGEN_PLUGIN=check runs" in reported[0]
    assert checked.counts("Gate") == pytest.approx([4, 4 * ROWS, 0, 0], abs=1e-5)
    assert checked.counts("Router") == pytest.approx([4, 4 * ROWS, 0, 0, 0], abs=1e-5)
    assert checked.counts("Sort") == [4, 4 * ROWS, 0]
    assert [level for level, _ in checked] == [logging.INFO]


@pytest.mark.parametrize("part", ["Gate", "Router", "Sort"])
def test_what_the_probe_did_not_see_is_found(part, load_plugin, monkeypatch, checked):
    shifts = [0]

    @functools.wraps(align_in_python)
    def align(ids, experts, *more):
        align_in_python((ids + shifts[-1]) % experts, experts, *more)

    monkeypatch.setattr(_custom_ops, "moe_align_block_size", align)
    load_plugin(MOEGEN_PLUGIN="check")
    worker = worker_with(layer(0))
    worker.execute_model(HIDDEN)
    {"Gate": new_gate_scale, "Router": new_temperature, "Sort": lambda _: shifts.append(1)}[part](monkeypatch)
    worker.execute_model(HIDDEN)
    found = {
        "Gate": checked.counts("Gate")[2],
        "Router": checked.counts("Router")[3],
        "Sort": checked.counts("Sort")[2],
    }
    assert found == {name: ROWS * (name == part) for name in found}
    assert checked[-1][0] == logging.WARNING


def test_the_sort_serves_moegens_order_and_takes_a_map(load_plugin, checked):
    load_plugin(MOEGEN_PLUGIN="check")
    ids, local = torch.full((3, 1), 20).int(), (torch.arange(EXPERTS, dtype=torch.int32) - 16).clamp(min=-1)
    ids[1] = 2
    slots, owners, _ = moe_align_block_size(ids, 4, EXPERTS, local, False, True)
    assert (slots[:4].tolist(), int(owners[0])) == ([0, 2, 3, 3], 4)
    check.after_step()
    assert checked.counts("Sort") == [1, 3, 0]


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"scoring_func": "sqrtsoftplus", "e_score_correction_bias": BIAS, "num_fused_shared_experts": 2},
        {"scoring_func": "sqrtsoftplus", "hash_indices_table": normal(40, EXPERTS).topk(TOP_K).indices.int()},
    ],
    ids=["plain", "shared", "hash"],
)
def test_padding_is_left_out_and_the_load_is_counted_once(fields, load_plugin, vllm_config, monkeypatch, checked):
    load_plugin(MOEGEN_PLUGIN="check")
    router, seen = create_fused_moe_router(TOP_K, EXPERTS, **fields), []
    router.set_capture_fn(seen.append)
    monkeypatch.setattr(base_router.BaseRouter, "_apply_eplb_mapping", lambda _, ids: seen.append(ids) or ids)
    with set_forward_context(None, vllm_config):
        get_forward_context().is_padding = torch.arange(64) >= 7
        router.select_experts(LOGITS, LOGITS, input_ids=torch.arange(ROWS))
    check.after_step()
    assert checked.counts("Router")[:4] == [1, 7, 0, 0]
    assert len(seen) == 2


def test_scores_that_vllm_rounds_give_near_ties(load_plugin, checked):
    load_plugin(MOEGEN_PLUGIN="check")
    logits = normal(2000, EXPERTS).bfloat16()
    create_fused_moe_router(TOP_K, EXPERTS, scoring_func="sigmoid", **GROUPED).select_experts(logits, logits)
    check.after_step()
    _, rows, ties, differences, _ = checked.counts("Router")
    assert (rows, ties > 0, differences) == (2000, True, 0)


def test_a_forced_layer_is_no_difference(load_plugin, checked, tmp_path):
    source = tmp_path / "load.json"
    source.write_text('["uniform", "real", "real", "real"]')
    load_plugin(MOEGEN_PLUGIN="check", MOEGEN_DISTRIBUTION=str(source))
    worker_with(layer(0), layer(1)).execute_model(HIDDEN)
    assert checked.counts("Router")[:4] == [1, ROWS, 0, 0]
    assert checked.counts("Sort") == [2, 2 * ROWS, 0]
    assert "Some router calls were not compared: MOEGEN_DISTRIBUTION forces" in checked.latest()
