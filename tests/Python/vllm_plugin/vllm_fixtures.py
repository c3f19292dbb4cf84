"""An installed vLLM on the CPU. Importing this skips a test file where there is none."""

import functools
from types import SimpleNamespace

import pytest
import torch
from engine_checks import normal, publish_entry_points, some_bias
from expert_stand_ins import align_in_python, undo_hooks_later

from moegen import _native

# ruff: noqa: E402

plugins = pytest.importorskip("vllm.plugins", reason="needs vLLM: run scripts/test-engines")

from vllm import _custom_ops, envs
from vllm.config import DeviceConfig, VllmConfig, set_current_vllm_config
from vllm.distributed import parallel_state
from vllm.model_executor import custom_op
from vllm.model_executor.layers.fused_moe import unquantized_fused_moe_method
from vllm.model_executor.layers.fused_moe.experts.triton_moe import TritonExperts
from vllm.model_executor.layers.fused_moe.layer import FusedMoEFactory
from vllm.model_executor.layers.fused_moe.oracle.unquantized import UnquantizedMoeBackend
from vllm.model_executor.layers.fused_moe.router import fused_topk_bias_router, grouped_topk_router
from vllm.v1.worker.gpu_worker import Worker
from vllm.v1.worker.worker_base import WorkerBase

ROWS, EXPERTS, TOP_K = 12, 32, 4
LOGITS, BIAS = normal(ROWS, EXPERTS), some_bias(EXPERTS)
GROUPED = {"use_grouped_topk": True, "num_expert_group": 4, "topk_group": 2}


# Stand-ins for vLLM's CUDA ops, which the plugin compares itself with. test_engine_kernels.py has the real ones.


def _write(weights, ids, scores, winners, renormalize, scale, is_padding):
    chosen = scores.gather(1, winners)
    weights.copy_(scale * chosen / (chosen.sum(1, keepdim=True) if renormalize else 1))
    ids.copy_(winners if is_padding is None else winners.masked_fill(is_padding[:, None], -1))


def topk_in_torch(score, weights, ids, _, logits, renormalize, bias=None, scale=1.0, is_padding=None):
    scores = logits.float().softmax(1) if score == "softmax" else logits.float().sigmoid()
    winners = (scores if bias is None else scores + bias).topk(ids.shape[1]).indices
    _write(weights, ids, scores, winners, renormalize, scale, is_padding)


def sqrtsoftplus_in_torch(weights, ids, _, logits, renormalize, scale, bias, tokens, table, **more):
    scores = torch.nn.functional.softplus(logits.float()).sqrt()
    winners = (scores + bias).topk(ids.shape[1]).indices if table is None else table[tokens].long()
    if more["bias_vl"] is not None:
        is_image = (tokens >= more["image_sentinel_lo"]) & (tokens < more["image_sentinel_lo"] + 5)
        winners = torch.where(is_image[:, None], (scores + more["bias_vl"]).topk(ids.shape[1]).indices, winners)
    _write(weights, ids, scores, winners, renormalize, scale, more["is_padding"])


@pytest.fixture(autouse=True)
def torch_paths(monkeypatch):
    """Only on ROCm does fused_topk_bias reach its torch code, so that function is told that it is there."""
    on_rocm = SimpleNamespace(is_fused_moe_enabled=lambda: True, is_topk_gating_enabled=lambda: False)
    monkeypatch.setattr(fused_topk_bias_router, "rocm_aiter_ops", on_rocm)
    monkeypatch.setattr(fused_topk_bias_router, "_aiter_can_use_biased_grouped_topk", lambda *_: False)
    monkeypatch.setattr(grouped_topk_router, "grouped_topk", grouped_topk_router.grouped_topk.__wrapped__)
    monkeypatch.setattr(grouped_topk_router.envs, "VLLM_USE_FUSED_MOE_GROUPED_TOPK", False)
    _native.allow_cpu(True)
    yield
    _native.allow_cpu(False)


@pytest.fixture
def vllm_config(monkeypatch):
    for group in ("_TP", "_DP", "_EP", "_PCP", "_PP"):
        monkeypatch.setattr(parallel_state, group, SimpleNamespace(world_size=1, rank_in_group=0))
    config = VllmConfig(device_config=DeviceConfig("cpu"))
    with set_current_vllm_config(config):
        yield config


@pytest.fixture
def load_plugin(monkeypatch, tmp_path, vllm_config):
    """Loads plugins as vLLM does."""
    publish_entry_points(tmp_path, monkeypatch)
    monkeypatch.setattr(plugins, "plugins_loaded", False)
    monkeypatch.setattr(_custom_ops, "moe_align_block_size", align_in_python)
    for name in ("softmax", "sigmoid"):
        monkeypatch.setattr(_custom_ops, f"topk_{name}", functools.partial(topk_in_torch, name))
    monkeypatch.setattr(_custom_ops, "topk_hash_softplus_sqrt", sqrtsoftplus_in_torch)
    # vLLM has no way to choose experts without a device, and a worker nothing to load.
    backend = UnquantizedMoeBackend.TRITON, TritonExperts
    monkeypatch.setattr(unquantized_fused_moe_method, "select_unquantized_moe_backend", lambda **_: backend)
    monkeypatch.setattr(Worker, "load_model", lambda _: None)
    monkeypatch.setattr(Worker, "compile_or_warm_up_model", lambda _: None)
    # So that the plugin's hooks are undone.
    undo_hooks_later(monkeypatch)
    monkeypatch.setitem(envs.environment_variables, "MOEGEN_PLUGIN", lambda: None)
    monkeypatch.setattr(WorkerBase, "__init_subclass__", classmethod(lambda _: None))
    replaced = dict(custom_op.op_registry_oot)

    def load(**environment):
        for name in ("MOEGEN_PLUGIN", "MOEGEN_DISTRIBUTION"):
            monkeypatch.setenv(name, environment.get(name, ""))
        plugins.load_general_plugins()

    yield load
    custom_op.op_registry_oot.clear()
    custom_op.op_registry_oot.update(replaced)


def runner_of(index, is_monolithic=False, **fields):
    runner = FusedMoEFactory(EXPERTS, TOP_K, 64, 64, prefix=f"model.layers.{index}.mlp.experts", **fields)
    if is_monolithic:
        runner.routed_experts.quant_method.experts_cls = SimpleNamespace(is_monolithic=lambda: True)
    return runner


def worker_with(*modules, kind=Worker):
    worker, model = object.__new__(kind), torch.nn.ModuleList(modules)
    worker.get_model, worker.device = lambda: model, torch.device("cpu")
    worker.model_config = SimpleNamespace(get_total_num_hidden_layers=lambda: 4)
    worker.load_model()
    return worker
