"""An installed SGLang on the CPU. Importing this skips a test file where there is none."""

import functools
from types import SimpleNamespace

import pytest
import torch
from engine_checks import normal, publish_entry_points, some_bias
from expert_stand_ins import undo_hooks_later

from moegen import _native

topk = pytest.importorskip("sglang.srt.layers.moe.topk", reason="needs SGLang: run scripts/test-engines")

# ruff: noqa: E402

from sglang.kernels.ops.activation import activation
from sglang.kernels.ops.moe import moe_fused_gate
from sglang.kernels.ops.quantization.per_token_group_quant import per_token_group_quant
from sglang.srt import plugins, runtime_context
from sglang.srt.layers.moe.moe_runner.triton_utils import fused_moe

ROWS, EXPERTS, TOP_K = 12, 32, 4
LOGITS, BIAS = normal(ROWS, EXPERTS), some_bias(EXPERTS)
GROUPED = {"use_grouped_topk": True, "num_expert_group": 4, "topk_group": 2}
# Not the function itself, since a hook replaces that in every module.
ENGINE = functools.wraps(topk.select_experts)(functools.partial(topk.select_experts))
BATCH = SimpleNamespace(forward_mode=SimpleNamespace(is_idle=lambda: False))


@pytest.fixture(autouse=True)
def as_on_cuda(monkeypatch):
    monkeypatch.setattr(topk, "_is_cuda", True)
    monkeypatch.setattr(topk, "fused_topk_deepseek", None, raising=False)
    monkeypatch.setattr(moe_fused_gate, "is_arch_support_pdl", lambda: False)
    for function in (topk.grouped_topk_gpu, topk.biased_grouped_topk_impl, topk._biased_grouped_topk_postprocess):
        monkeypatch.setattr(function, "compiled", function.eager)
    # SGLang imports these only where it finds a GPU.
    monkeypatch.setattr(fused_moe, "silu_and_mul", activation.silu_and_mul, raising=False)
    monkeypatch.setattr(fused_moe, "per_token_group_quant", per_token_group_quant, raising=False)
    _native.allow_cpu(True)
    with runtime_context.get_context().override_server_args():
        yield
    _native.allow_cpu(False)


@pytest.fixture
def torch_only(monkeypatch):
    monkeypatch.setattr(topk, "biased_grouped_topk", topk.biased_grouped_topk_impl)


def placement(algorithm):
    first = torch.arange(EXPERTS).flip(0)
    replicas = torch.stack([first, first + EXPERTS], 1)
    counts = torch.full((EXPERTS,), 2)
    return topk.ExpertLocationDispatchInfo(algorithm, first, replicas, counts, 2 * EXPERTS, rank_invariant=True)


@pytest.fixture
def one_rank(monkeypatch):
    monkeypatch.setattr(topk, "get_parallel", lambda: SimpleNamespace(tp_group=SimpleNamespace(world_size=1)))


def _in_blocks(modules):
    """Each router gets a block of its own, and a gate joins the router after it."""
    blocks = [torch.nn.Module()]
    for module in modules:
        is_gate = type(module).__name__ == "MoEGate"
        blocks[-1].add_module("gate" if is_gate else "topk", module)
        blocks += [] if is_gate else [torch.nn.Module()]
    return torch.nn.ModuleList(blocks)


@pytest.fixture
def load_plugin(monkeypatch, tmp_path, one_rank):
    """Loads plugins as SGLang does, and returns a function that takes a model through the hook after loading."""
    from sglang.srt.managers.scheduler import Scheduler
    from sglang.srt.model_executor.model_runner import ModelRunner

    publish_entry_points(tmp_path, monkeypatch)
    undo_hooks_later(monkeypatch)
    monkeypatch.setattr(topk, "select_experts", topk.select_experts)
    for name in ("_prepare_loaded_model", "init_cuda_graphs", "forward"):
        monkeypatch.setattr(ModelRunner, name, lambda *_, **__: None)
    for name in ("set_internal_state", "get_internal_state"):
        monkeypatch.setattr(Scheduler, name, getattr(Scheduler, name))
    monkeypatch.setattr(plugins, "_plugins_loaded", False)

    def load(*modules, **environment):
        for name in ("MOEGEN_PLUGIN", "MOEGEN_DISTRIBUTION"):
            monkeypatch.setenv(name, environment.get(name, ""))
        plugins.load_plugins()
        runner = object.__new__(ModelRunner)
        runner.model, runner.device, runner.is_draft_worker = _in_blocks(modules), "cpu", False
        runner.model_config = SimpleNamespace(hf_text_config=SimpleNamespace(num_experts=EXPERTS, num_hidden_layers=3))
        runner.pp_group = SimpleNamespace(world_size=1, rank_in_group=0)
        runner._prepare_loaded_model()
        return runner

    yield load
    plugins.HookRegistry.reset()


def engine_layer(layer_id, output_format=topk.TopKOutputFormat.STANDARD, **fields):
    return topk.TopK(TOP_K, layer_id=layer_id, output_format=output_format, **fields)


def deepseek_gate():
    from sglang.srt.models.deepseek_v2 import MoEGate

    gate = MoEGate(SimpleNamespace(n_routed_experts=EXPERTS, hidden_size=64, topk_method="noaux_tc"), None)
    gate.weight.data, gate.e_score_correction_bias.data = 0.1 * normal(EXPERTS, 64), BIAS
    return gate
