"""moegen.vllm, with no vLLM."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from engine_checks import assert_same_routing, normal, some_bias
from torch._subclasses import FakeTensorMode

import moegen
from moegen import vllm

ROWS = 9


def top_k(scores, keys, k, scale=1.0):
    ids = keys.topk(k).indices
    weights = scores.gather(1, ids)
    return scale * weights / weights.sum(1, keepdim=True), ids


def mark_padding(monkeypatch, mask):
    routers = SimpleNamespace(get_moe_padding_mask=lambda rows: None if mask is None else mask[:rows])
    monkeypatch.setitem(sys.modules, "vllm.model_executor.layers.fused_moe.router.base_router", routers)


def test_importing_and_registering_import_no_engine(monkeypatch):
    monkeypatch.delenv("MOEGEN_PLUGIN", raising=False)
    monkeypatch.delenv("MOEGEN_DISTRIBUTION", raising=False)
    code = """if True:
        import sys, torch, moegen.vllm._plugin as v, moegen.sglang._plugin as s
        v.register(), s.register()
        assert not {"vllm", "sglang"} & sys.modules.keys() and not torch.cuda.is_initialized()"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_fused_topk(device):
    logits = normal(ROWS, 128, device=device)
    weights, ids, indices = vllm.fused_topk(logits, logits, 8, True)
    assert_same_routing((weights, ids), top_k(logits.softmax(1), logits, 8))
    assert ids.dtype == indices.dtype == torch.int32
    assert indices.tolist() == [[slot * ROWS + row for slot in range(8)] for row in range(ROWS)]


@pytest.mark.parametrize("rows", [0, 8193])
def test_token_expert_indices_at_any_row_count(device, rows):
    logits = torch.zeros(rows, 128, device=device)
    indices = vllm.fused_topk(logits, logits, 8, True)[2]
    assert torch.equal(indices.cpu(), torch.arange(8 * rows, dtype=torch.int32).view(8, rows).T)


def test_padding_comes_from_the_running_engine(device, monkeypatch):
    logits = normal(ROWS, 128, device=device)
    plain = vllm.fused_topk(logits, logits, 8, True)
    mark_padding(monkeypatch, torch.arange(16, device=device) >= 5)
    weights, ids, _ = vllm.fused_topk(logits, logits, 8, True)
    assert torch.equal(ids[:5], plain[1][:5])
    assert (ids[5:] == -1).all()
    assert (weights[5:] == 0).all()


def test_bias_of_any_float_dtype_chooses_and_does_not_weigh(device):
    logits = normal(ROWS, 256, device=device)
    bias = torch.nn.Parameter(some_bias(256, device=device).bfloat16())
    got = vllm.fused_topk_bias(logits, logits, "sigmoid", bias, 8, True, routed_scaling_factor=2.5)
    assert_same_routing(got, top_k(logits.sigmoid(), logits.sigmoid() + bias.float(), 8, 2.5))


@pytest.mark.parametrize("has_table", [False, True])
def test_image_rows_without_a_text_bias(device, has_table):
    logits, bias_vl = normal(ROWS, 256, device=device), some_bias(256, device=device)
    tokens = torch.arange(ROWS, device=device)
    table = (torch.arange(ROWS * 6, device=device, dtype=torch.int32) * 3).view(ROWS, 6) if has_table else None
    got = vllm.fused_topk_bias(logits, logits, "sqrtsoftplus", None, 6, True, None, tokens, table, 1.0, bias_vl, 2)
    scores = F.softplus(logits).sqrt()
    keys = torch.zeros_like(scores).scatter(1, table.long(), 1) if has_table else scores.clone()
    keys[2:7] = scores[2:7] + bias_vl
    assert_same_routing(got, top_k(scores, keys, 6))


def test_custom_routing_function(device):
    logits, bias = normal(ROWS, 256, device=device), some_bias(256, device=device)
    route = vllm.custom_routing_function({"bias": bias}, score="sigmoid", bias="score")
    got = route(hidden_states=logits, gating_output=logits, topk=8, renormalize=True)
    assert_same_routing(got, top_k(logits.sigmoid(), logits.sigmoid() + bias, 8))
    with pytest.raises(moegen.InputError, match="top_k comes from each call"):
        vllm.custom_routing_function(top_k=2)
    with pytest.raises(moegen.InputError, match="packed cannot be given"):
        vllm.custom_routing_function(packed=True)


def test_compiled_layers_keep_their_own_custom_routing_functions(device):
    class Layer(torch.nn.Module):
        def __init__(self, **fields):
            super().__init__()
            self.route = vllm.custom_routing_function(ids_dtype=torch.int64, **fields)

        def forward(self, logits):
            return self.route(logits, logits, 2, True)

    torch.compiler.reset()
    logits = normal(ROWS, 8, device=device)
    for layer in (Layer(score="sigmoid"), Layer(groups=4, groups_kept=1), Layer(groups=4, groups_kept=1, scale=2.5)):
        compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
        assert all(map(torch.equal, compiled(logits), layer(logits)))


def test_fake_tensors_do_not_outlive_their_mode(device):
    rows = 20_000  # more than any other test has, so that nothing is cached yet
    with FakeTensorMode():
        fake = torch.empty(rows, 8, device=device)
        vllm.fused_topk(fake, fake, 8, True)
    logits = normal(rows, 8, device=device)
    assert vllm.fused_topk(logits, logits, 8, True)[2][1, :2].tolist() == [1, rows + 1]


def test_align_lengths_and_maps(device):
    ids = torch.tensor([[0, -1], [2, 0], [3, 0]], dtype=torch.int32, device=device)
    sorted_ids, experts, total = vllm.moe_align_block_size(ids, 4, 4)
    assert sorted_ids.tolist() == [0, 3, 5, 6, 2, 6, 6, 6, 4] + [6] * 9
    assert (experts.tolist(), total.item()) == ([0, 2, 3, -1, -1], 12)
    assert vllm.moe_align_block_size(ids, 4, 4, pad_sorted_ids=True)[0].shape == (20,)

    local = torch.tensor([-1, -1, 0, 1], dtype=torch.int32, device=device)
    _, experts, total = vllm.moe_align_block_size(ids, 4, 4, local)
    assert (experts[:3].tolist(), total.item()) == ([-1, 0, 1], 12)
    _, experts, total = vllm.moe_align_block_size(ids, 4, 4, local, ignore_invalid_experts=True)
    assert (experts[:3].tolist(), total.item()) == ([0, 1, -1], 8)


def clamped(g, u, limit, alpha, beta):
    return g.clamp(max=limit) * torch.sigmoid(alpha * g.clamp(max=limit)) * (u.clamp(-limit, limit) + beta)


ACTIVATIONS = [
    (vllm.silu_and_mul_moe, {}, lambda x, g, u: F.silu(g) * u),
    (vllm.gelu_and_mul_moe, {}, lambda x, g, u: F.gelu(g) * u),
    (vllm.gelu_tanh_and_mul_moe, {}, lambda x, g, u: F.gelu(g, approximate="tanh") * u),
    (vllm.relu2_moe, {}, lambda x, g, u: x.relu() ** 2),
    (vllm.silu_and_mul_with_clamp_moe, {"limit": 1.0, "beta": 0.5}, lambda x, g, u: clamped(g, u, 1, 1, 0.5)),
    (vllm.swigluoai_and_mul_moe, {"limit": 1.0}, lambda x, g, u: clamped(x[..., ::2], x[..., 1::2], 1, 1.702, 1)),
    (vllm.swiglustep_and_mul_moe, {"limit": 1.0}, lambda x, g, u: F.silu(g).clamp(max=1) * u.clamp(-1, 1)),
    (
        vllm.situ_and_mul_moe,
        {"beta": 2.0, "linear_beta": 3.0},
        lambda x, g, u: 2 * (g / 2).tanh() * g.sigmoid() * 3 * (u / 3).tanh(),
    ),
]


@pytest.mark.parametrize(("function", "constants", "formula"), ACTIVATIONS, ids=[a[0].__name__ for a in ACTIVATIONS])
def test_activations_count_rows_across_leading_dimensions(device, function, constants, formula):
    x = normal(2, 3, 128, device=device)
    want = formula(x.double(), *x.double().chunk(2, -1)).float()
    want[1, 1:] = 7
    out = torch.full_like(want, 7)
    function(out, x, torch.tensor([4], dtype=torch.int32, device=device), **constants)
    torch.testing.assert_close(out, want, rtol=1e-4, atol=1e-5)


def situ(g, u, beta):
    return beta * (g / beta).tanh() * g.sigmoid() * u


def oai(x, limit=7, alpha=1.702):
    return clamped(x[..., ::2], x[..., 1::2], limit, alpha, 1)


@pytest.mark.parametrize(
    ("function", "constants", "formula"),
    [
        (vllm.situ_and_mul_moe, (), lambda x, g, u: situ(g, u, 1)),
        *((vllm.situ_and_mul_moe, (3.0, cap), lambda x, g, u: situ(g, u, 3)) for cap in (None, -1.0, 0)),
        (vllm.situ_and_mul_moe, (3.0, 5.0), lambda x, g, u: situ(g, 5 * (u / 5).tanh(), 3)),
        *((vllm.silu_and_mul_with_clamp_moe, (x,), lambda x, g, u: F.silu(g) * u) for x in (None, 0, -1, torch.inf)),
        (vllm.silu_and_mul_with_clamp_moe, (None, 0.5, 2.0), lambda x, g, u: clamped(g, u, torch.inf, 0.5, 2)),
        (vllm.silu_and_mul_with_clamp_moe, (3.0, None, None), lambda x, g, u: clamped(g, u, 3, 1, 0)),
        (vllm.swigluoai_and_mul_moe, (0.5, 3.0), lambda x, g, u: oai(x, 3, 0.5)),
        (vllm.swigluoai_and_mul_moe, (None, None), lambda x, g, u: oai(x)),
        (vllm.swiglustep_and_mul_moe, (3.0,), lambda x, g, u: F.silu(g).clamp(max=3) * u.clamp(-3, 3)),
        (vllm.swiglustep_and_mul_moe, (None,), lambda x, g, u: F.silu(g).clamp(max=7) * u.clamp(-7, 7)),
    ],
)
def test_constants_go_by_position_and_mean_what_they_do_in_vllm(device, function, constants, formula):
    x = normal(4, 64, device=device) * torch.tensor([[1e-3], [1], [30], [2e4]], device=device)
    out = torch.empty(4, 32, device=device)
    function(out, x, None, *constants)
    torch.testing.assert_close(out, formula(x.double(), *x.double().chunk(2, -1)).float(), rtol=1e-4, atol=1e-9)


def test_a_misspelt_field_of_a_custom_routing_function_is_refused_though_it_is_none(device):
    logits = normal(ROWS, 8, device=device)
    vllm.custom_routing_function(scale=None)(logits, logits, 2, True)
    with pytest.raises(moegen.InputError, match="renormalise"):
        vllm.custom_routing_function(renormalise=None)(logits, logits, 2, True)


def test_refusals(device):
    x, ids = normal(4, 8, device=device), torch.zeros(4, 2, dtype=torch.int32, device=device)
    cube = torch.zeros(2, 4, 8, device=device)
    for words, call in {
        "scoring_func is 'x'": lambda: vllm.fused_topk(x, x, 2, True, scoring_func="x"),
        "hidden_states has 3 rows": lambda: vllm.fused_topk(x[:3], x, 2, True),
        "groups": lambda: vllm.grouped_topk(x, x, 2, True, 3, 1),
        "topk_group must be numbers": lambda: vllm.grouped_topk(x, x, 2, True, 4, None),
        "num_expert_group and": lambda: vllm.grouped_topk(x, x, 2, True, None, 1),
        "beta must be": lambda: vllm.situ_and_mul_moe(torch.zeros(4, 4, device=device), x, beta=None, linear_beta=1),
        "return_scatter_idx": lambda: vllm.moe_align_block_size(ids, 4, 4, return_scatter_idx=True),
        "out has the shape": lambda: vllm.silu_and_mul_moe(torch.zeros(4, 2, 4, device=device), cube),
        "evenly spaced": lambda: vllm.silu_and_mul_moe(torch.zeros(2, 3, 4, device=device), cube[:, :3]),
    }.items():
        with pytest.raises(moegen.InputError, match=words):
            call()


def test_can_use_needs_only_shapes():
    with torch._subclasses.FakeTensorMode():
        x, bias = torch.empty(4, 256, device="cuda"), torch.empty(256, device="cuda")
        ids, columns = torch.empty(4, 2, dtype=torch.int32, device="cuda"), torch.empty(256, 4, device="cuda").t()
    assert vllm.can_use_fused_topk(x, 8)
    assert not vllm.can_use_fused_topk(x, 65)
    assert not vllm.can_use_fused_topk(x, 8, "sqrtsoftplus")
    assert not vllm.can_use_fused_topk(columns, 8)
    assert not vllm.can_use_fused_topk(torch.empty(4, 256), 8)
    assert vllm.can_use_fused_topk_bias(x, 8, "sqrtsoftplus")
    assert vllm.can_use_grouped_topk(x, 8, 8, 4)
    assert not vllm.can_use_grouped_topk(x, 8, 7, 4)
    assert not vllm.can_use_grouped_topk(x, 8, 8, None)
    assert vllm.can_use_dsv4_topk(x, bias, 6, True, torch.int64)
    assert not vllm.can_use_dsv4_topk(x, bias, 8, True, torch.int64)
    assert not vllm.can_use_dsv4_topk(x, bias, 6, True, torch.int16)
    assert vllm.can_use_moe_align_block_size(ids, 16, 2048)
    assert not vllm.can_use_moe_align_block_size(ids, 16, 5000)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_whole_layer_compiles_to_one_graph(device, dynamic):
    def layer(logits, bias, topk, scale):
        first = vllm.fused_topk(logits[:, :128], logits[:, :128], topk, True)
        weights, ids = vllm.grouped_topk(logits, logits, topk, True, 8, 4, "sigmoid", scale, bias)
        out = logits.new_empty(logits.shape[0], 1, 64)
        vllm.silu_and_mul_moe(out, logits[:, None, :128])
        return *first, weights, ids, *vllm.moe_align_block_size(ids, 16, 256), out

    torch._dynamo.reset()
    compiled = torch.compile(layer, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    for rows, scale in ((5, 2.5), (40, 1.5)):
        arguments = normal(rows, 256, device=device), some_bias(256, device=device), 8, scale
        torch.testing.assert_close(compiled(*arguments), layer(*arguments), rtol=0, atol=0)


@pytest.mark.gpu
def test_warmup_covers_a_padding_mask_that_appears_in_the_capture(monkeypatch):
    logits, mask = normal(ROWS, 72, device="cuda"), torch.zeros(ROWS, dtype=torch.bool, device="cuda")
    with pytest.raises(moegen.Error, match="capture"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        vllm.fused_topk(logits, logits + 0, 3, True)

    vllm.warmup(vllm.fused_topk, logits[:1], logits[:1], 3, True)
    mark_padding(monkeypatch, mask)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        got = vllm.fused_topk(logits, logits, 3, True)
    mask[6:] = True
    graph.replay()
    weights, ids = top_k(logits.softmax(1), logits, 3)
    ids[6:] = -1
    assert_same_routing(got, (weights, ids))
