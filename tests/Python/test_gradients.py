"""Each kernel's gradients, against autograd through the same steps in float64."""

import pytest
import torch
from gradient_checks import SCORES, assert_same_gradients
from torch.nn.functional import gelu, silu
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import moegen
from moegen import _native

ROWS, EXPERTS, TOP_K, HIDDEN = 13, 24, 3, 16


def weights_of(logits, ids, score="softmax", epsilon=0, *, renormalize=True):
    scores = SCORES[score](logits).gather(1, ids.long())
    return scores / (scores.sum(1, keepdim=True) + epsilon) if renormalize else scores


def router(**fields):
    return moegen.Router(experts=EXPERTS, top_k=TOP_K, **fields)


@pytest.mark.parametrize("renormalize", [False, True])
@pytest.mark.parametrize("score", SCORES)
def test_every_option_that_changes_a_weight(leaf, score, renormalize):
    fields = {"logit_bias": True, "logit_scale": 0.7, "softcap": 3, "epsilon": 0.25, "expert_scale": True}
    fields |= {"shared_experts": 2, "shared_relative": True, "bias": "score", "groups": 4, "groups_kept": 2}
    logits, logit_bias, expert_scale, bias = leaf(ROWS, EXPERTS), leaf(EXPERTS), leaf(EXPERTS), leaf(EXPERTS)
    weights, ids = router(score=score, renormalize=renormalize, **fields)(
        logits, logit_bias=logit_bias, expert_scale=expert_scale, bias=bias, scale=2.5, shared_weight=0.5
    )
    ids = ids[:, :TOP_K].long()
    assert torch.autograd.grad(weights.sum(), bias, allow_unused=True, retain_graph=True) == (None,)

    def reference(logits, logit_bias, expert_scale):
        z = 3 * ((logits + logit_bias) * 0.7 / 3).tanh()
        routed = 2.5 * weights_of(z, ids, score, 0.25, renormalize=renormalize) * expert_scale[ids]
        return torch.cat([routed, 0.5 * routed.sum(1, keepdim=True).expand(-1, 2)], 1)

    assert_same_gradients(weights, reference, logits, logit_bias, expert_scale)


@pytest.mark.parametrize("score", ["softmax", "sigmoid", "sqrtsoftplus"])
def test_scores_too_small_for_f32_keep_their_gradients(leaf, score):
    logits = leaf(ROWS, EXPERTS)
    low = logits - 120
    weights, ids = router(score=score)(low)
    assert_same_gradients(weights, lambda low: weights_of(low, ids, score), low)


def test_given_ids_may_repeat_or_be_missing(leaf, device):
    logits, given = leaf(3, EXPERTS), torch.tensor([[5, 5, 2], [7, -1, 0], [1, 99, 3]], device=device)
    is_expert = (given >= 0) & (given < EXPERTS)

    def reference(logits):
        scores = logits.sigmoid().gather(1, given * is_expert) * is_expert
        return scores / scores.sum(1, keepdim=True)

    weights, _ = router(score="sigmoid", select="given", ids_dtype="u32")(logits, given_ids=given)
    assert_same_gradients(weights, reference, logits)


def test_dense_weights_and_a_remap(leaf, device):
    logits, reversal = leaf(ROWS, EXPERTS), torch.arange(EXPERTS, device=device).flip(0)
    routes = router(remap="static", logical_ids=True, dense_weights=True)(logits, expert_map=reversal)
    ids = routes.logical_ids.long()

    def reference(logits):
        weights = weights_of(logits, ids)
        return torch.cat([weights, torch.zeros_like(logits).scatter(1, ids, weights)], 1)

    assert_same_gradients(torch.cat([routes.weights, routes.dense_weights], 1), reference, logits)


def test_a_gate_and_its_logits(leaf, device):
    inputs = leaf(ROWS, HIDDEN), leaf(EXPERTS, HIDDEN, scale=0.3), leaf(EXPERTS)
    gate = {"hidden_size": HIDDEN, "hidden_dtype": "f32", "gate_bias": True}
    logits = torch.empty(ROWS, EXPERTS, device=device)
    weights, ids = router(**gate)(hidden=inputs[0], gate_weights=inputs[1], gate_bias=inputs[2], gate_logits=logits)

    def reference(*inputs):
        logits = torch.nn.functional.linear(*inputs)
        return torch.cat([weights_of(logits, ids), logits], 1)

    assert_same_gradients(torch.cat([weights, logits], 1), reference, *inputs)
    assert_same_gradients(moegen.Gate(experts=EXPERTS, **gate)(*inputs), torch.nn.functional.linear, *inputs)


def test_padding_rows_get_zero_whatever_they_hold(leaf, device):
    hidden, gate_weights = leaf(ROWS, HIDDEN), leaf(EXPERTS, HIDDEN, scale=0.3)
    hidden.data[9:] = torch.nan
    gated = router(hidden_size=HIDDEN, hidden_dtype="f32", guard="count", padding_id=0, renormalize=False)
    valid_rows = torch.tensor([9], dtype=torch.int32, device=device)
    weights, ids = gated(hidden=hidden, gate_weights=gate_weights, valid_rows=valid_rows)
    (of_hidden,) = torch.autograd.grad(weights, hidden, hidden.detach()[:, :TOP_K], retain_graph=True)
    assert of_hidden[:9].abs().min() > 0
    assert (of_hidden[9:] == 0).all()
    assert_same_gradients(
        weights[:9], lambda x, w: weights_of(x[:9] @ w.T, ids[:9], renormalize=False), hidden, gate_weights
    )


def test_an_overflow_reaches_the_loss_scaler(leaf):
    logits = leaf(ROWS, EXPERTS).half()
    weights, _ = router(logits_dtype="f16")(logits)
    assert torch.autograd.grad(1e9 * weights[:, 0].sum(), logits)[0].isinf().any()


def test_only_the_logits_and_the_ids_are_kept(leaf):
    logits, kept = leaf(ROWS, EXPERTS), []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: kept.append(tensor.data_ptr()), lambda _: None):
        _, ids = router(score="sigmoid", bias="score")(logits, bias=leaf(EXPERTS))
    assert kept == [logits.data_ptr(), ids.data_ptr()]


@pytest.mark.parametrize("way", ["compiled", "checkpointed", "reentrant"])
def test_other_ways_to_run_give_the_same_gradients_under_autocast(leaf, device, way):
    hidden, gate_weights, plain = leaf(ROWS, HIDDEN), leaf(EXPERTS, HIDDEN), router(logits_dtype="bf16")

    def loss(hidden, gate_weights):
        with torch.autocast(device, torch.bfloat16):
            return plain(hidden @ gate_weights.T).weights.square().sum()

    expected = torch.autograd.grad(loss(hidden, gate_weights), (hidden, gate_weights))
    if way == "compiled":
        torch.compile(loss, fullgraph=True, dynamic=True, backend="aot_eager")(hidden, gate_weights).backward()
    else:
        checkpoint(loss, hidden, gate_weights, use_reentrant=way == "reentrant").backward()
    assert expected[0].abs().max() > 0
    assert_close((hidden.grad, gate_weights.grad), expected, rtol=0, atol=0)


@pytest.fixture
def positions(device):
    places = torch.randperm(ROWS * TOP_K, generator=torch.Generator().manual_seed(0)).view(ROWS, TOP_K)
    places[1], places[2, 0] = -1, 1000
    return places.to(device, torch.int32)


def test_the_dispatch(leaf, positions):
    hidden = leaf(ROWS, HIDDEN)
    (dispatched,) = moegen.Dispatch(hidden_size=HIDDEN, top_k=TOP_K, hidden_dtype="f32")(hidden, positions)
    is_used = (positions >= 0) & (positions < ROWS * TOP_K)
    assert_same_gradients(dispatched[positions[is_used].long()], lambda x: x[is_used.nonzero()[:, 0]], hidden)


@pytest.mark.parametrize("by_slot", [False, True])
def test_the_combine(leaf, positions, by_slot):
    outputs = leaf(ROWS, TOP_K, HIDDEN) if by_slot else leaf(ROWS * TOP_K, HIDDEN)
    inputs = outputs, leaf(ROWS, TOP_K), leaf(ROWS, HIDDEN), leaf(ROWS, 1), leaf(ROWS, HIDDEN)
    is_used = (positions >= 0) & (by_slot | (positions < ROWS * TOP_K))
    inputs[1].data[~is_used] = torch.nan
    extras = dict.fromkeys(("add_shared", "gate_shared", "add_residual"), True)
    combine = moegen.Combine(hidden_size=HIDDEN, top_k=TOP_K, hidden_dtype="f32", by_slot=by_slot, **extras)
    others = dict(zip(("shared_output", "shared_gate", "residual"), inputs[2:], strict=True))

    def reference(outputs, weights, shared, gate, residual):
        rows = outputs if by_slot else outputs[(positions * is_used).long()]
        return 1.5 * (rows * weights.where(is_used, 0)[..., None]).sum(1) + gate.sigmoid() * shared + residual

    assert_same_gradients(combine(outputs, positions, inputs[1], scale=1.5, **others).combined, reference, *inputs)


def clamped_silu(g, u, limit, alpha, beta):
    return g.clamp(max=limit) * (alpha * g.clamp(max=limit)).sigmoid() * (u.clamp(-limit, limit) + beta)


ACTIVATIONS = {
    "silu_and_mul": lambda g, u: silu(g) * u,
    "gelu_and_mul": lambda g, u: gelu(g) * u,
    "gelu_tanh_and_mul": lambda g, u: gelu(g, approximate="tanh") * u,
    "relu2": lambda g, _: g.relu().square(),
    "clamped_silu": lambda g, u: clamped_silu(g, u, 10, 1, 0),
    "swigluoai": lambda g, u: clamped_silu(g, u, 7, 1.702, 1),
    "swigluoai_uninterleave": lambda g, u: clamped_silu(g, u, 7, 1.702, 1),
    "swiglustep": lambda g, u: silu(g).clamp(max=7) * u.clamp(-7, 7),
    "situ": lambda g, u: 4 * (g / 4).tanh() * g.sigmoid() * 25 * (u / 25).tanh(),
}


@pytest.mark.parametrize("formula", ACTIVATIONS)
def test_an_activation(leaf, formula):
    x = leaf(ROWS, HIDDEN * (1 if formula == "relu2" else 2), scale=6)

    def reference(x):
        return ACTIVATIONS[formula](
            *((x[:, ::2], x[:, 1::2]) if formula == "swigluoai" else (x[:, :HIDDEN], x[:, HIDDEN:]))
        )

    assert_same_gradients(moegen.Activation(formula=formula, width=HIDDEN, dtype="f32")(x), reference, x)


@pytest.mark.parametrize(
    ("fields", "marks", "live"),
    [
        ({}, {"valid_rows": [2]}, [0, 1]),
        ({"padding": "indexed"}, {"m_indices": [0, -1, 1, -1]}, [0, 2]),
        ({"padding": "masked", "experts": 2}, {"counts": [1, 2]}, [0, 2, 3]),
    ],
)
def test_an_activation_gives_its_padding_zero(leaf, device, fields, marks, live):
    x = leaf(4, 2 * HIDDEN)
    marks = {name: torch.tensor(values, dtype=torch.int32, device=device) for name, values in marks.items()}
    output = moegen.Activation(width=HIDDEN, dtype="f32", **fields)(x, **marks)
    (gradient,) = torch.autograd.grad(output.sum(), x)
    assert gradient.any(1).nonzero().flatten().tolist() == live


@pytest.mark.parametrize("compiled", [False, True])
def test_what_has_no_gradient_says_so_when_asked(leaf, device, compiled):
    norm = moegen.Norm(hidden_size=HIDDEN, hidden_dtype="f32")
    quantizing = moegen.Activation(width=8, dtype="f32", quantize="row")
    remapping, dense, ones = router(remap="static"), router(dense_logits=True), torch.ones(HIDDEN, device=device)
    identity = torch.arange(EXPERTS, device=device)
    for what, call in {
        "the norm kernel": lambda x: norm(x[:, :HIDDEN].contiguous(), ones)[0],
        "quantising": lambda x: quantizing(x[:, :HIDDEN]).output.float(),
        "a router with remap or packed, unless it has logical_ids": lambda x: remapping(x, expert_map=identity).weights,
        "the output dense_logits": lambda x: dense(x).dense_logits,
    }.items():
        result = (torch.compile(call, fullgraph=True, backend="aot_eager") if compiled else call)(leaf(ROWS, EXPERTS))
        with pytest.raises(moegen.Error, match=f"no backward pass for {what}"):
            result.sum().backward()


def test_a_compiled_function_can_return_what_has_no_gradient(leaf, device):
    sorting, norm = router(sort="ragged", dense_logits=True), moegen.Norm(hidden_size=HIDDEN, hidden_dtype="f32")

    @torch.compile(fullgraph=True, backend="inductor" if device == "cuda" else "aot_eager")
    def route(logits):
        routing, normed = sorting(logits), norm(logits[:, :HIDDEN].contiguous(), torch.ones(HIDDEN, device=device))
        return routing.weights, routing.ids, routing.sorted_weights, routing.dense_logits, normed[0]

    logits = leaf(ROWS, EXPERTS)
    weights, ids, *_ = route(logits)
    assert_same_gradients(weights, lambda logits: weights_of(logits, ids), logits)
    weights, _, sorted_weights, *_ = route(logits)
    with pytest.raises(moegen.Error, match="no backward pass for the output sorted_weights"):
        (weights.sum() + sorted_weights[0]).backward()


@pytest.mark.parametrize("transform", [torch.func.grad, torch.func.vmap, torch.func.functionalize])
@pytest.mark.parametrize("is_balanced", [False, True])
def test_torch_func_is_refused_by_name(device, transform, is_balanced):
    kernel = moegen.BalancedRouter(router()) if is_balanced else router()
    with pytest.raises(moegen.Error, match=r"logits is inside a torch\.func transform"):
        transform(lambda logits: kernel(logits).weights.sum())(torch.zeros(ROWS, EXPERTS, device=device))


def test_a_second_derivative_of_the_router_is_refused(leaf):
    logits = leaf(ROWS, EXPERTS)
    (gradient,) = torch.autograd.grad(router()(logits).weights.square().sum(), logits, create_graph=True)
    with pytest.raises(moegen.Error, match="no backward pass for the router_backward kernel"):
        gradient.square().sum().backward()


def test_an_id_that_is_dealt_twice_has_one_dense_weight(leaf, device):
    logits, turn = leaf(ROWS, EXPERTS), torch.zeros(1, dtype=torch.int64, device=device)
    deck = torch.tensor([5, 2, 5], dtype=torch.int32, device=device).repeat(_native.deck_rows(EXPERTS, TOP_K), 1)
    dealing = router(score="sigmoid", renormalize=False, deck=True, dense_weights=True)
    is_dealt = torch.isin(torch.arange(EXPERTS, device=device), deck[0])
    dense = dealing(logits, deck=deck, deck_turn=turn).dense_weights
    assert_same_gradients(dense, lambda logits: logits.sigmoid() * is_dealt, logits)
