"""moegen.sglang and its plugin, against an installed SGLang. Tensors are on the CPU, and its CUDA branches run."""

import itertools
import json
from types import SimpleNamespace

import pytest
import torch
from engine_checks import assert_same_routing, needs_interpreter, normal, parameters
from load_checks import check_record_and_switch, served_app
from sglang_fixtures import (
    BATCH,
    BIAS,
    ENGINE,
    EXPERTS,
    GROUPED,
    LOGITS,
    ROWS,
    TOP_K,
    deepseek_gate,
    engine_layer,
    placement,
    topk,
)

import moegen.sglang
from moegen._loads.command import main


@pytest.fixture
def recorded(monkeypatch):
    calls = []
    recorder = SimpleNamespace(
        on_select_experts=lambda topk_ids: calls.append(topk_ids.sort().values.tolist()),
        get_current_pass_count_buffer=lambda: None,
    )
    monkeypatch.setattr(topk, "get_global_expert_distribution_recorder", lambda: recorder)
    return calls


def config(shared=0, **fields):
    layout = topk.SharedExpertsConfig(num_fused_shared_experts=shared)
    return topk.TopKConfig(top_k=TOP_K + shared, shared_experts=layout, **fields)


def both(config, **options):
    results = []
    for select in (moegen.sglang.select_experts, ENGINE):
        torch.manual_seed(0)
        results.append(select(LOGITS, LOGITS.clone(), config, layer_id=0, **options))
    return results


def grid(scores, shared_counts):
    scales = ((None, False), (2.5, False), (2.5, True))
    for score, bias, renormalize, shared, (factor, on_output) in itertools.product(
        scores, (None, BIAS), (False, True), shared_counts, scales
    ):
        fields = {
            "scoring_func": score,
            "correction_bias": bias,
            "renormalize": renormalize,
            "shared": shared,
            "routed_scaling_factor": factor,
            "apply_routed_scaling_factor_on_output": on_output,
        }
        yield pytest.param(fields, id=f"{score}-bias{bias is not None}-norm{renormalize}-{shared}-{factor}-{on_output}")


def test_the_signature_is_sglangs():
    assert parameters(moegen.sglang.select_experts) == parameters(ENGINE)


@pytest.mark.parametrize(("groups", "kept"), [(1, 1), (4, 2), (8, 3)])
@pytest.mark.parametrize("fields", list(grid(("softmax", "sigmoid"), (0, 1))))
def test_grouped_branches_against_torch(fields, groups, kept, torch_only, said):
    assert_same_routing(*both(config(use_grouped_topk=True, num_expert_group=groups, topk_group=kept, **fields)))
    assert bool(said) == bool(fields["shared"] and fields["correction_bias"] is fields["routed_scaling_factor"] is None)


@pytest.mark.parametrize("fields", list(grid(("softmax", "sigmoid", "sqrtsoftplus"), (0, 1))))
def test_the_native_branch(fields, said):
    got, want = both(config(torch_native=True, **fields))
    assert_same_routing(got, want)
    assert got.topk_ids.dtype == want.topk_ids.dtype
    assert bool(said) == bool(fields["shared"])


@needs_interpreter
@pytest.mark.parametrize("groups", [{}, GROUPED], ids=["plain", "grouped"])
@pytest.mark.parametrize("fields", list(grid(("softmax", "sigmoid", "sqrtsoftplus"), (0, 1, 2))))
def test_branches_against_the_triton_kernel(fields, groups, said):
    is_softmax = fields["scoring_func"] == "softmax"
    if fields["correction_bias"] is None and (groups or not is_softmax):
        fields = {**fields, "correction_bias": torch.zeros(EXPERTS)}  # the kernel insists on one
    assert_same_routing(*both(config(**groups, **fields)))
    assert bool(said) == (fields["shared"] > 1 if groups else is_softmax and fields["shared"] > 0)


@pytest.mark.parametrize("algorithm", [None, "static", "dynamic", "fake"])
@pytest.mark.parametrize("shared", [0, 1])
@pytest.mark.parametrize("count", [None, torch.tensor(7, dtype=torch.int32), torch.tensor([7])], ids=str)
def test_placement_padding_and_the_recorder(algorithm, shared, count, torch_only, recorded, said):
    got, want = both(
        config(shared, **GROUPED, correction_bias=BIAS, fused_shared_experts_scaling_factor=0.25),
        expert_location_dispatch_info=algorithm and placement(algorithm),
        num_token_non_padded=count,
    )
    live = ROWS if count is None else 7
    assert_same_routing([part[:live] for part in got], [part[:live] for part in want])
    assert (got.topk_ids[live:, :TOP_K] == -1).all()
    assert torch.equal(got.router_logits, want.router_logits)
    assert torch.equal(got.router_logits, LOGITS) == (algorithm != "fake")
    ours, theirs = recorded
    assert ours == theirs
    assert not said


def test_a_shared_expert_on_each_rank(monkeypatch, torch_only, said):
    monkeypatch.setattr(topk, "has_per_rank_fused_shared_slots", lambda shared: shared > 0)
    monkeypatch.setattr(topk, "get_parallel", lambda: SimpleNamespace(moe_ep_size=4, moe_ep_rank=1))
    fields = config(2, **GROUPED, correction_bias=BIAS, routed_scaling_factor=2.0)
    got, want = both(fields, num_token_non_padded=torch.tensor(7, dtype=torch.int32))
    assert_same_routing(got, want)
    assert got.topk_ids[0, TOP_K:].tolist() == [18, 19]
    assert not said


def test_padding_of_gathered_ranks(monkeypatch):
    monkeypatch.setattr(topk, "_resolve_dp_real_rows", lambda: torch.tensor([2, 5]))
    got, want = both(config(**GROUPED))
    assert_same_routing(got, want)
    assert (got.topk_ids[:, 0] >= 0).sum() == 7


def test_the_capturer_gets_logical_ids(monkeypatch):
    seen = []
    capturer = SimpleNamespace(capture=lambda layer_id, topk_indices: seen.append(topk_indices.sort().values.tolist()))
    monkeypatch.setattr(topk, "get_global_experts_capturer", lambda: capturer)
    assert_same_routing(*both(config(**GROUPED), expert_location_dispatch_info=placement("static")))
    ours, theirs = seen
    assert ours == theirs


def test_a_custom_function_is_left_to_sglang_with_one_line(said):
    def lowest(hidden_states, gating_output, topk, renormalize):
        return gating_output.topk(topk, largest=False)

    for _ in range(2):
        assert_same_routing(*both(config(custom_routing_function=lowest)))
    assert said == ["moe-gen leaves a router to the engine: the model has a routing function of its own"]


def test_what_the_library_refuses_is_left_to_sglang(said):
    wide = normal(2, 128)
    output = moegen.sglang.select_experts(wide, wide, topk.TopKConfig(top_k=65, torch_native=True))
    assert output.topk_ids.shape == (2, 65)
    assert "top_k" in said[0]


def test_topk_formats(one_rank, monkeypatch):
    def layer(output_format):
        return moegen.sglang.TopK(TOP_K, layer_id=0, **GROUPED, output_format=output_format)

    want = ENGINE(LOGITS, LOGITS, config(**GROUPED))
    monkeypatch.setattr(topk, "select_experts", None)  # so that only moe-gen can route
    unbound = layer(None)
    with pytest.raises(RuntimeError, match="output format"):
        unbound.forward_cuda(LOGITS, LOGITS)
    unbound.bind_runner_backend(None)
    assert_same_routing(unbound.forward_cuda(LOGITS, LOGITS), want)
    assert unbound.empty_topk_output(LOGITS.device).topk_ids.shape == (0, TOP_K)
    assert layer(topk.TopKOutputFormat.BYPASSED).forward_cuda(LOGITS, LOGITS).router_logits is LOGITS


@pytest.mark.parametrize("dynamic", [False, True])
def test_select_experts_compiles_to_one_graph(dynamic, torch_only):
    fields, count = config(1, **GROUPED, correction_bias=BIAS), torch.tensor(ROWS, dtype=torch.int32)
    # This comes first, since SGLang sets some flags at their first use, which no trace can do.
    wanted = ENGINE(LOGITS, LOGITS, fields)
    torch._dynamo.reset()
    compiled = torch.compile(moegen.sglang.select_experts, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    assert_same_routing(compiled(LOGITS, LOGITS, fields, num_token_non_padded=count), wanted)


def test_the_plugin_is_off_unless_asked_for(load_plugin):
    load_plugin()
    assert topk.select_experts is ENGINE.func


def test_the_plugin_takes_hold_in_sglangs_layers(load_plugin, monkeypatch, torch_only, said):
    gate = deepseek_gate()
    layer = engine_layer(0, **GROUPED, correction_bias=gate.e_score_correction_bias)
    load_plugin(gate, layer, MOEGEN_PLUGIN="1")
    with torch.no_grad():
        layer.forward_cuda(LOGITS, gate(normal(ROWS, 64).bfloat16()))

    specs, call = [], moegen.Router.__call__
    monkeypatch.setattr(moegen.Router, "__call__", lambda self, *a, **k: specs.append(self.spec) or call(self, *a, **k))
    monkeypatch.setattr(moegen.Gate, "__call__", lambda self, *_, **__: specs.append(self.spec) or LOGITS)
    with torch.no_grad():
        output = layer.forward_cuda(LOGITS, gate(normal(ROWS, 64).bfloat16()))
        assert gate(normal(65, 64).bfloat16()).shape == (65, EXPERTS)
    assert_same_routing(output, topk.biased_grouped_topk_impl(LOGITS, LOGITS, BIAS, TOP_K, True, 4, 2))
    assert [spec["constant_tables"] for spec in specs] == [True, True]
    assert not said


def test_the_plugin_and_its_fallbacks_compile_to_one_graph(load_plugin, monkeypatch, torch_only, said):
    from sglang.srt.runtime_context import get_flags

    gate = deepseek_gate()
    layers = (
        engine_layer(0, **GROUPED, correction_bias=gate.e_score_correction_bias),
        engine_layer(1, custom_routing_function=lambda gating_output, topk, **_: gating_output.topk(topk)),
    )
    ours, theirs = (layer.topk_config for layer in layers)
    monkeypatch.setattr(get_flags().capture, "enable_torch_compile", True)
    load_plugin(gate, *layers, MOEGEN_PLUGIN="1").init_cuda_graphs()

    def block(hidden):
        return [topk.select_experts(hidden, gate(hidden), fields)[:2] for fields in (ours, theirs)]

    torch._dynamo.reset()
    hidden = normal(ROWS, 64, seed=5)
    with torch.no_grad(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(topk._biased_grouped_topk_postprocess, "compiled", lambda ids, *_: ids)
        got = torch.compile(block, fullgraph=True, backend="aot_eager")(hidden)
        assert [line.rpartition(": ")[2] for line in said] == [
            "torch.compile traces it",
            "the model has a routing function of its own",
        ]
        torch.testing.assert_close(got, block(hidden))


def test_a_distribution_file_goes_by_layer(load_plugin, tmp_path):
    source = tmp_path / "load.json"
    source.write_text(json.dumps(["uniform", [0] * 28 + [1] * 4, "real"]))
    layers = [engine_layer(index, **GROUPED) for index in range(3)]
    runner = load_plugin(*layers, MOEGEN_DISTRIBUTION=str(source))
    with pytest.raises(moegen.Error, match="layer 0: the model ran without calling its router"):
        runner.forward(BATCH)

    first, second = ([layer.forward_cuda(LOGITS, LOGITS) for layer in layers] for _ in range(2))
    runner.forward(BATCH)
    assert not torch.equal(first[0].topk_ids, second[0].topk_ids)
    assert first[1].topk_ids.unique().tolist() == [28, 29, 30, 31]
    assert_same_routing(first[2], ENGINE(LOGITS, LOGITS, config(**GROUPED)))

    torch._dynamo.reset()
    compiled = torch.compile(
        lambda x: [topk.select_experts(x, x, one.topk_config) for one in layers], fullgraph=True, backend="aot_eager"
    )
    assert not torch.equal(compiled(LOGITS)[0].topk_ids, compiled(LOGITS)[0].topk_ids)


def test_a_distribution_is_refused_for_a_bypassed_layer(load_plugin):
    with pytest.raises(moegen.Error, match="layer 1: its expert kernel routes for itself"):
        load_plugin(engine_layer(1, topk.TopKOutputFormat.BYPASSED), MOEGEN_DISTRIBUTION="uniform")


def test_a_distribution_is_refused_where_the_router_falls_back(load_plugin):
    layer = engine_layer(0, custom_routing_function=print)
    load_plugin(layer, MOEGEN_DISTRIBUTION="uniform")
    with pytest.raises(moegen.Error, match="MOEGEN_DISTRIBUTION cannot be applied"):
        layer.forward_cuda(LOGITS, LOGITS)


def test_the_load_is_switched_and_saved_through_sglangs_own_endpoints(load_plugin, monkeypatch, tmp_path, capsys):
    from fastapi import FastAPI
    from sglang.srt.distributed import communication_op
    from sglang.srt.entrypoints import http_server
    from sglang.srt.managers.io_struct import GetInternalStateReqOutput
    from sglang.srt.managers.scheduler import Scheduler
    from sglang.srt.utils.auth import add_api_key_middleware

    layers = [engine_layer(index, **GROUPED) for index in (1, 2)]
    load_plugin(*layers, MOEGEN_DISTRIBUTION="real")
    monkeypatch.setattr(communication_op, "_control_request_groups", list)
    scheduler = object.__new__(Scheduler)
    scheduler.internal_state = SimpleNamespace(
        get_internal_state=lambda _: GetInternalStateReqOutput(internal_state={}),
        set_internal_state=lambda _: "SGLang's",
    )

    async def set_internal_state(request):
        return [scheduler.set_internal_state(request).updated]

    manager = SimpleNamespace(set_internal_state=set_internal_state)
    monkeypatch.setattr(http_server, "_global_state", SimpleNamespace(tokenizer_manager=manager))
    app = FastAPI()
    app.post("/set_internal_state")(http_server.set_internal_state)
    app.get("/server_info")(lambda: {"internal_states": [scheduler.get_internal_state(None).internal_state]})
    keys = {"api": "one", "admin": None}
    add_api_key_middleware(app, get_keys=lambda: tuple(keys.values()))
    monkeypatch.setenv("MOEGEN_API_KEY", "one")
    monkeypatch.setenv("SGLANG_ADMIN_API_KEY", "two")
    with served_app(app) as url:
        for keys["admin"] in (None, "three"):
            assert main(["status", url]) == 3
            assert "SGLANG_ADMIN_API_KEY" in capsys.readouterr().err
        keys["admin"] = "two"
        check_record_and_switch(url, lambda: [one.forward_cuda(LOGITS, LOGITS).topk_ids for one in layers], tmp_path)
    assert scheduler.set_internal_state(SimpleNamespace(server_args={"pp_max_micro_batch_size": 1})) == "SGLang's"


@pytest.mark.parametrize(("shared", "scales", "algorithm"), [(0, True, None), (1, False, "static")])
def test_a_hash_layer_is_routed_as_sglang_routes_it(shared, scales, algorithm, load_plugin, monkeypatch, said):
    from sglang.srt.layers.moe import hash_topk

    monkeypatch.setenv("SGLANG_OPT_USE_FUSED_HASH_TOPK", "0")
    monkeypatch.setattr(
        hash_topk, "current_shared_experts", lambda: topk.SharedExpertsConfig(num_fused_shared_experts=shared)
    )
    monkeypatch.setattr(hash_topk, "_mask_topk_ids_padded_region", lambda ids, count: ids[int(count) :].fill_(-1))
    layer = hash_topk.HashTopK(TOP_K, EXPERTS, vocab_size=50, apply_routed_scaling_factor_on_output=scales, layer_id=0)
    inputs = torch.tensor(7).int(), algorithm and placement(algorithm)
    monkeypatch.setattr(
        hash_topk,
        "resolve_routing_inputs",
        lambda num_token_non_padded=None, **_: (
            inputs[0] if num_token_non_padded is None else num_token_non_padded,
            inputs[1],
        ),
    )
    tokens = 3 * torch.arange(ROWS)
    want = layer(LOGITS, LOGITS, tokens)
    runner = load_plugin(layer, MOEGEN_PLUGIN="1")
    assert_same_routing(layer(LOGITS, LOGITS, tokens), want)
    assert runner.moegen_model.served[0].router.is_ours
    assert not said
