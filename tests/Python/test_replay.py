"""Taking recorded routes, in a router and in a patched model."""

import copy
import weakref

import pytest
import torch
from marks import on_cpu
from small_models import EXPERTS, TOP_K, VOCABULARY, small_model
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import moegen


@pytest.mark.parametrize(
    ("model", "dtype"), [("qwen3-moe", torch.uint8), ("mixtral", torch.int16), ("deepseek-v3", torch.uint16)]
)
def test_a_layers_slice_gives_the_bits_of_top_k_and_the_mask_picks_rows(device, model, dtype):
    torch.manual_seed(0)
    plain = moegen.Router.from_model(model)
    replaying = moegen.Router.from_model(model, select="replay", replay_dtype=dtype)
    logits = torch.randn(50, plain.spec["experts"], device=device)
    tables = {"bias": logits[0] / 10} if plain.spec["bias"] != "none" else {}
    own, others = plain(logits, **tables), plain(-logits, **tables)
    recorded = torch.stack([others.ids, own.ids], 1).to(dtype)
    assert_close(tuple(replaying(logits, replay_ids=recorded[:, 1], **tables)), tuple(own), rtol=0, atol=0)
    given = moegen.Router.from_model(model, select="given")
    assert torch.equal(given(logits, given_ids=own.ids).weights, own.weights)

    mask = torch.arange(50, device=device) % 3 == 0
    mixed = replaying(logits, replay_ids=recorded[:, 0], replay_mask=mask, **tables)
    assert torch.equal(mixed.ids, others.ids.where(mask[:, None], own.ids))
    assert torch.equal(mixed.weights, given(logits, given_ids=mixed.ids).weights)


def test_a_dtype_too_narrow_for_the_experts_is_refused():
    with pytest.raises(moegen.InputError, match="replay_dtype u8 cannot hold the ids of 257 experts"):
        moegen.Router(experts=257, top_k=2, select="replay", replay_dtype=torch.uint8)


@pytest.fixture
def tokens(device):
    return torch.randint(3, VOCABULARY, (2, 2, 5), generator=torch.Generator().manual_seed(1)).to(device)


def routes_of(model, patch, tokens):
    with patch.recording() as recording:
        states = model(tokens, use_cache=False).last_hidden_state
    return recording.ids(), states


def test_a_model_replays_what_it_recorded(device, tokens):
    model = small_model("deepseek_v3", device)  # whose first layer is dense
    patch = moegen.patch(model)
    (ids, states), (others, _) = (routes_of(model, patch, batch) for batch in tokens)
    assert ids.shape == (10, 2, TOP_K)
    patch.replay(ids)
    assert torch.equal(routes_of(model, patch, tokens[0])[1], states)

    # As an engine gives them: by sequence, in bytes, and with a place for each dense layer.
    patch.replay(torch.cat([torch.zeros_like(others[:, :1]), others], 1).view(2, 5, 3, TOP_K).to(torch.uint8))
    assert torch.equal(routes_of(model, patch, tokens[0])[0], others)
    patch.replay(others.view(2, 5, 2, TOP_K), torch.tensor([[True] * 5, [False] * 5], device=device))
    assert torch.equal(routes_of(model, patch, tokens[0])[0], torch.cat([others[:5], ids[5:]]))
    patch.replay(None)
    assert torch.equal(routes_of(model, patch, tokens[0])[0], ids)


def test_gradients_follow_the_replayed_routes_under_checkpointing(device, tokens):
    model = small_model("mixtral", device).train()
    model.gradient_checkpointing_enable()
    moegen.patch(model).replay(torch.tensor([1, 4, 9], device=device).expand(10, 3, TOP_K))
    model(tokens[0], use_cache=False).last_hidden_state[..., 0].sum().backward()
    for layer in model.layers:
        assert layer.mlp.gate.weight.grad.any(1).nonzero().flatten().tolist() == [1, 4, 9]


def sum_of_states(model, tokens):
    return model(tokens, use_cache=False).last_hidden_state[..., 0].sum()


def test_each_open_pass_is_recomputed_with_its_own_routes(device, tokens):
    routes = torch.rand(2, 10, 3, EXPERTS, device=device).argsort()[..., :TOP_K]

    def gradients(checkpoints):
        model = small_model("mixtral", device).train()
        if checkpoints:
            model.gradient_checkpointing_enable({"use_reentrant": False})
        patch, loss = moegen.patch(model), sum_of_states(model, tokens[0])
        for ids, batch in zip(routes, tokens, strict=True):
            patch.replay(ids)
            loss = loss + sum_of_states(model, batch)
        patch.replay(None)
        return torch.autograd.grad(loss, [layer.mlp.gate.weight for layer in model.layers])

    assert_close(gradients(checkpoints=True), gradients(checkpoints=False))


def test_a_reentrant_checkpoint_refuses_routes_that_are_not_its_own(device, tokens):
    model = small_model("mixtral", device).train()
    model.gradient_checkpointing_enable({"use_reentrant": True})
    patch = moegen.patch(model)
    for first in (0, 5):
        patch.replay(torch.arange(first, first + TOP_K, device=device).expand(10, 3, TOP_K))
        sum_of_states(model, tokens[0]).backward()
    assert model.layers[0].mlp.gate.weight.grad.any(1).nonzero().flatten().tolist() == [0, 1, 2, 5, 6, 7]
    loss = sum_of_states(model, tokens[0])
    patch.replay(None)
    with pytest.raises(moegen.Error, match="has since replaced its routes"):
        loss.backward()


def replaying_gate(device):
    """Gives a function that starts a replay, and one that routes some rows."""
    torch.compiler.reset()
    model = small_model("mixtral", device).train()
    patch, gate = moegen.patch(model), model.layers[0].mlp.gate

    def replay(first):
        patch.replay(None if first is None else torch.arange(first, first + TOP_K, device=device).expand(9, 3, TOP_K))

    def route(hidden):
        _, weights, ids = gate(hidden)
        return (weights.square() * ids).sum()

    return replay, route, model.embed_tokens.weight[:9].detach().requires_grad_()


@pytest.mark.parametrize("is_reentrant", [False, True])
@pytest.mark.parametrize(("first", "later"), [(0, 5), (0, None), (None, 5)])
def test_a_graph_inside_a_checkpoint_refuses_routes_that_are_not_its_own(device, first, later, is_reentrant):
    replay, route, hidden = replaying_gate(device)
    graph = torch.compile(route, fullgraph=True, backend="aot_eager")
    for start in (first, 2, first):
        replay(start)
        hidden.grad = None
        checkpoint(graph, hidden, use_reentrant=is_reentrant).backward()
        assert_close(hidden.grad, *torch.autograd.grad(route(hidden), hidden))
    loss = checkpoint(graph, hidden, use_reentrant=is_reentrant)
    replay(later)
    with pytest.raises(moegen.Error, match="has since replaced its routes"):
        loss.backward()


def test_a_checkpoint_inside_a_graph_keeps_its_routes(device):
    replay, route, hidden = replaying_gate(device)
    backend = "inductor" if device == "cuda" else "aot_eager"
    graph = torch.compile(lambda rows: checkpoint(route, rows, use_reentrant=False), fullgraph=True, backend=backend)

    def gradient(run):
        loss = 0
        for first in (0, 5, None, 2):
            replay(first)
            loss = loss + run(hidden)
        return torch.autograd.grad(loss, hidden)

    assert_close(gradient(graph), gradient(route))


def test_replayed_ids_are_freed_with_the_last_graph_that_took_them(device, tokens):
    model = small_model("mixtral", device).train()
    patch = moegen.patch(model)
    patch.replay(torch.randint(EXPERTS, (10, 3, TOP_K), device=device))
    storage = weakref.ref(patch._loads.routes[0]._replays.current.tensors["replay_ids"].untyped_storage())
    loss = sum_of_states(model, tokens[0])
    patch.replay(None)
    assert storage() is not None
    del loss
    assert storage() is None


def test_buffers_can_be_filled_again_before_the_backward_pass(device, tokens):
    model = small_model("mixtral", device).train()
    model.gradient_checkpointing_enable()
    patch, gate = moegen.patch(model), model.layers[0].mlp.gate.weight
    ids, mask = routes_of(model, patch, tokens[1])[0], torch.ones(10, dtype=torch.bool, device=device)
    patch.replay(ids, mask)
    theirs = torch.autograd.grad(sum_of_states(model, tokens[0]), gate)
    loss = sum_of_states(model, tokens[0])
    ids.copy_(ids.flip(0))
    mask[::2] = False
    assert_close(torch.autograd.grad(loss, gate), theirs)


def test_an_id_that_is_no_experts_leaves_the_other_tokens_alone(device, tokens):
    model = small_model("mixtral", device)
    model.set_experts_implementation("grouped_mm")
    patch = moegen.patch(model)
    ids, states = routes_of(model, patch, tokens[0])
    ids[-1] = -1
    patch.replay(ids)
    taken, replayed = routes_of(model, patch, tokens[0])
    assert torch.equal(taken, ids)
    assert_close(replayed.flatten(0, 1)[:-1], states.flatten(0, 1)[:-1])


def test_passes_are_joined_by_sequence(device, tokens):
    model = small_model("mixtral", device)
    patch = moegen.patch(model)
    want, _ = routes_of(model, patch, tokens[0])
    with patch.recording() as recording:
        cache = model(tokens[0][:, :3], use_cache=True).past_key_values
        for token in tokens[0][:, 3:].split(1, 1):
            model(token, past_key_values=cache, use_cache=True)
    assert torch.equal(recording.ids(batch=2), want.unflatten(0, (2, 5)))
    for batch, message in ((None, "there were 3 passes"), (4, "a batch of 4")):
        with pytest.raises(moegen.InputError, match=message):
            recording.ids(batch)


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_recomputation_is_dealt_the_same_experts_and_is_not_counted(is_reentrant, device, tokens):
    def two_steps(checkpoints):
        model = small_model("mixtral", device).train()
        if checkpoints:
            model.gradient_checkpointing_enable({"use_reentrant": is_reentrant})
        patch = moegen.patch(model, distribution="zipf:1.2", record=True)
        with patch.recording() as recording:
            for batch in tokens:
                model(batch, use_cache=False).last_hidden_state[..., 0].sum().backward()
        return recording.ids(batch=2), patch.recorded_load(), [layer.mlp.gate.weight.grad for layer in model.layers]

    assert_close(two_steps(checkpoints=True), two_steps(checkpoints=False))


def test_a_compiled_model_records_without_compiling_at_each_pass(device, tokens):
    model, graphs = small_model("mixtral", device), []
    patch = moegen.patch(model)
    torch._dynamo.reset()
    gate = torch.compile(model.layers[0].mlp.gate, backend=lambda graph, _: graphs.append(graph) or graph)
    hidden = model.embed_tokens(tokens[0]).flatten(0, 1).detach()
    with torch.no_grad(), patch.recording() as recording:
        gate(hidden)
        compiled = len(graphs)
        gate(hidden), gate(hidden)
    assert (len(graphs), len(recording._calls[0])) == (compiled, 3)


def test_a_copy_does_not_go_on_replaying(device, tokens):
    model = small_model("mixtral", device)
    patch = moegen.patch(model)
    (_, states), (others, _) = (routes_of(model, patch, batch) for batch in tokens)
    patch.replay(others)
    assert torch.equal(copy.deepcopy(model)(tokens[0], use_cache=False).last_hidden_state, states)


@on_cpu
def test_a_copy_that_runs_in_a_routers_place_is_noticed(device):
    model = small_model("mixtral", device)
    patch, block = moegen.patch(model, experts=True, record=True, distribution="real"), model.layers[1].mlp
    block.experts = copy.deepcopy(block.experts)
    patch.reset_load()
    block.gate = copy.deepcopy(block.gate)
    for call in (patch.recording, patch.recorded_load, lambda: patch.set_distribution("balanced")):
        with pytest.raises(moegen.InputError, match=r"layers\.1\.mlp\.gate is a copy of a patched router"):
            call()

    model = small_model("mixtral", device)
    patch = moegen.patch(model)
    model.layers[1] = copy.deepcopy(model.layers[1])
    with pytest.raises(moegen.InputError, match="is a copy of a patched router"):
        patch.replay(torch.zeros(10, 3, TOP_K, dtype=torch.int64))


def test_two_routers_of_a_layer_are_not_given_the_same_ids(device):
    model = small_model("jetmoe", device)
    with pytest.raises(moegen.InputError, match="several routers"):
        moegen.patch(model).replay(torch.zeros(10, len(model.layers), TOP_K, dtype=torch.int64))


def test_ids_that_do_not_fit_are_refused(device, tokens):
    model = small_model("mixtral", device)
    patch, ids = moegen.patch(model), torch.randint(EXPERTS, (7, 3, TOP_K), device=device)
    for message, arguments in {
        "must be a tensor of": (ids.float(),),
        "ids has 2 layers, and the model 3": (ids[:, :2],),
        "ids has 2 experts for a token": (ids[..., :2],),
        "mask must be a bool tensor": (ids, ids[:, 0, 0]),
    }.items():
        with pytest.raises(moegen.InputError, match=message):
            patch.replay(*arguments)
    patch.replay(ids)
    with pytest.raises(moegen.InputError, match="replayed ids are for 7 tokens, and this pass has 10"):
        model(tokens[0])
