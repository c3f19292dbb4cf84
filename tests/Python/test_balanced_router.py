"""A router and its loss in one call, against the router alone and the loss in torch's operations."""

import pickle

import pytest
import torch
from gradient_checks import SCORES
from torch.nn.functional import one_hot
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import moegen
from moegen import _native

SEQUENCES, LENGTH, EXPERTS, TOP_K = 2, 45, 32, 4
ROWS = SEQUENCES * LENGTH
SIZES = {"experts": EXPERTS, "top_k": TOP_K}
V3 = {"score": "sigmoid", "bias": "score", "groups": 4, "groups_kept": 2, "epsilon": 1e-20, "scale": 2.5}
# Each with the number of kernels in its backward pass.
ROUTERS = {
    "qwen3": ({}, 1),
    "deepseek_v3": (V3, 1),
    "undivided": ({"renormalize": False, "ids_dtype": torch.uint32, "count_logical": True}, 1),
    "dense": ({"score": "sqrtsoftplus", "dense_weights": True}, 1),
    "expression": ({"score": "relu(x) * x + exp(x / 4)"}, 1),
    "cut": ({"top_p": 0.3, "min_k": 2}, 1),
    "quota_by_class": ({"score": "sigmoid", "bias": "score", "groups": 2, "group_quota": True, "row_classes": 2}, 1),
    "candidates": ({"score": "sigmoid", "candidates": 8, "candidate_rows": 4}, 1),
    "capacity": ({"drop": "weight", "capacity_factor": 0.7, "logical_ids": True}, 2),
    "remapped": ({"remap": "static", "logical_ids": True}, 2),
    "floored": ({"sum_floor": 0.5, "device_scale": True}, 2),
    "shared_experts": ({"shared_experts": 2, "shared_relative": True}, 2),
    "expert_scale": ({**V3, "expert_scale": True}, 2),
}


class Launches(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, op, types, arguments=(), keywords=None):
        self.count += op.namespace == "moegen"
        return op(*arguments, **keywords or {})


def tensors_for(fields, leaf):
    makers = {
        "bias": ("bias", lambda: leaf(fields.get("row_classes", 1), EXPERTS, scale=0.3).detach().squeeze(0)),
        "row_classes": ("row_class", lambda: leaf(ROWS).gt(0).to(torch.int64)),
        "remap": ("expert_map", lambda: leaf(EXPERTS).argsort()),
        "device_scale": ("device_scale", lambda: leaf(1)),
        "expert_scale": ("expert_scale", lambda: leaf(EXPERTS)),
        "count_logical": ("logical_load", lambda: leaf(EXPERTS).detach().long().zero_()),
    }
    return {name: make() for field, (name, make) in makers.items() if field in fields}


def loss_in_float64(logits, score, ids, is_padding):
    """With a z loss of a tenth. Without `ids`, it counts the best scores."""
    wide = logits.double().masked_fill(is_padding[:, None], 0)
    scores = SCORES[score](wide)
    chosen = one_hot(1 + (scores.topk(TOP_K).indices if ids is None else ids), 1 + EXPERTS).sum(1)[:, 1:]
    sums, counts = (
        (values * ~is_padding[:, None]).view(SEQUENCES, LENGTH, EXPERTS).sum(1)
        for values in (scores / scores.sum(1, keepdim=True), chosen)
    )
    length = (~is_padding).sum() // SEQUENCES
    balance = (sums * counts).sum(1).mean() * EXPERTS / TOP_K / length**2
    return balance + wide.logsumexp(1)[~is_padding].square().mean() / 10, sums


@pytest.mark.parametrize("count_best", [True, False])
@pytest.mark.parametrize("name", ROUTERS)
def test_it_is_the_router_and_the_loss(leaf, device, name, count_best):
    fields, kernels = ROUTERS[name]
    router = moegen.Router(**SIZES, **fields, guard="mask")
    balanced = moegen.BalancedRouter(router, count_best=count_best, sequences=SEQUENCES, z_loss=True, z_coeff=0.1)
    logits, is_padding, tensors = leaf(ROWS, EXPERTS), torch.rand(ROWS).to(device) < 0.2, tensors_for(fields, leaf)
    logits.data[is_padding] = torch.nan
    ours, alone = (call(logits, is_padding=is_padding, **tensors) for call in (balanced, router))
    own = alone.logical_ids if "remap" in fields else alone.ids
    ids = None if count_best else own.view(torch.int32)[:, :TOP_K].long()
    loss, sums = loss_in_float64(logits, router.spec["score"], ids, is_padding)
    assert_close(tuple(ours)[: len(alone)], tuple(alone), rtol=0, atol=0)
    assert_close(ours.loss.double(), loss, rtol=2e-5, atol=0)
    assert ours.live_rows == (~is_padding).sum()

    weighed = [name for name in ("weights", "dense_weights") if name in router.outputs]
    outputs = [ours.loss, ours.prob_sums, *(getattr(ours, name) for name in weighed)]
    seeds = [torch.full_like(ours.loss, ROWS), *map(torch.randn_like, outputs[1:])]
    inputs = [logits, *(tensor for tensor in tensors.values() if tensor.requires_grad)]
    theirs = [loss.float(), sums.float(), *(getattr(alone, name) for name in weighed)]
    with Launches() as launches:
        gradients = torch.autograd.grad(outputs, inputs, seeds)
    assert_close(gradients, torch.autograd.grad(theirs, inputs, seeds), rtol=2e-5, atol=2e-5)
    assert not gradients[0][is_padding].any()
    assert launches.count == kernels


@pytest.mark.parametrize("output", ["weights", "loss"])
def test_either_output_passes_back_alone(leaf, output):
    router, logits = moegen.Router(**SIZES), leaf(ROWS, EXPERTS)
    routes = router(logits)
    apart = {"weights": routes.weights, "loss": moegen.Balance.of(router)(logits, routes.ids).loss}
    both = getattr(moegen.BalancedRouter(router)(logits), output), apart[output]
    ours, theirs = (torch.autograd.grad(one.square().sum(), logits)[0] for one in both)
    assert ours.any()
    assert torch.equal(ours, theirs)


def test_the_loss_can_be_changed_in_place(leaf):
    balanced, logits = moegen.BalancedRouter(moegen.Router(**SIZES)), leaf(ROWS, EXPERTS)
    loss = balanced(logits).loss
    loss /= 4
    assert_close(torch.autograd.grad(loss, logits), torch.autograd.grad(balanced(logits).loss / 4, logits))


def under_autocast(step):
    def run(logits):
        with torch.autocast(logits.device.type, torch.bfloat16):
            return step(logits)

    return run


WRAPPERS = {
    "again": lambda step: step,
    "compiled": lambda step: torch.compile(step, fullgraph=True, backend="aot_eager"),
    "compiled_for_any_rows": lambda step: torch.compile(step, fullgraph=True, backend="aot_eager", dynamic=True),
    "checkpointed": lambda step: lambda logits: checkpoint(step, logits, use_reentrant=False),
    "autocast": under_autocast,
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_every_way_to_run_it_gives_the_same_bits(leaf, wrapper):
    torch.compiler.reset()
    balanced = pickle.loads(pickle.dumps(moegen.BalancedRouter(moegen.Router(**SIZES, **V3))))
    logits, bias = leaf(ROWS, EXPERTS), leaf(EXPERTS, scale=0.3).detach()

    def step(logits):
        outputs = balanced(logits, bias=bias, balance_coeff=3.0, scale=2.0)
        return outputs.weights, outputs.loss

    def results(run):
        weights, loss = run(logits)
        return weights, loss, torch.autograd.grad(weights.square().sum() + ROWS * loss, logits)

    assert_close(results(WRAPPERS[wrapper](step)), results(step), rtol=0, atol=0)


@pytest.mark.parametrize("wrapper", ["again", "compiled"])
@pytest.mark.parametrize("make", [moegen.BalancedRouter, lambda router: moegen.Balance.of(router, count_best=True)])
def test_sums_that_are_reduced_in_place_leave_the_gradient_alone(leaf, make, wrapper):
    torch.compiler.reset()
    kernel, logits = make(moegen.Router(**SIZES)), leaf(ROWS, EXPERTS)
    outputs = WRAPPERS[wrapper](kernel)(logits)
    outputs.counts.data.add_(torch.arange(EXPERTS).to(outputs.counts))  # as all_reduce writes, unseen by autograd
    outputs.live_rows.data.mul_(2)
    ours, theirs = (torch.autograd.grad(one.loss, logits)[0] for one in (outputs, kernel(logits)))
    assert torch.equal(ours, theirs)


def test_factors_of_a_call_reach_the_gradient(leaf):
    logits = leaf(ROWS, EXPERTS)
    called = moegen.BalancedRouter(moegen.Router(**SIZES), z_loss=True)(logits, scale=2, balance_coeff=3, z_coeff=5)
    built = moegen.BalancedRouter(moegen.Router(**SIZES, scale=2), z_loss=True, balance_coeff=3, z_coeff=5)(logits)
    ours, theirs = (torch.autograd.grad(one.weights.square().sum() + one.loss, logits) for one in (called, built))
    assert_close(ours, theirs, rtol=0, atol=0)


def test_an_id_that_is_dealt_twice_passes_its_dense_weight_back_once(leaf, device):
    router, logits = moegen.Router(**SIZES, deck=True, dense_weights=True), leaf(ROWS, EXPERTS)
    deck = torch.tensor([1, 1, 2, 3], dtype=torch.int32).repeat(_native.deck_rows(EXPERTS, TOP_K), 1).to(device)
    tensors = {"deck": deck, "deck_turn": torch.zeros(1, dtype=torch.int64, device=device)}
    outputs = moegen.BalancedRouter(router)(logits, **tensors)
    ours = outputs.dense_weights[:, 1].sum() + 0 * outputs.loss
    theirs = router(logits, **tensors).weights[:, 0].sum()
    assert_close(torch.autograd.grad(ours, logits), torch.autograd.grad(theirs, logits))


def test_it_counts_a_load_once_with_no_gradient(leaf):
    load = leaf(EXPERTS).detach().long().zero_()
    with torch.no_grad():
        outputs = moegen.BalancedRouter(moegen.Router(**SIZES, count_logical=True))(
            leaf(ROWS, EXPERTS), logical_load=load
        )
    assert outputs.loss.shape == ()
    assert torch.equal(load, outputs.counts[0].long())


@pytest.mark.parametrize(
    ("router", "fields", "message"),
    [
        ({"logit_scale": 2}, {}, "logit_scale"),
        ({"score": "sigmoid", "logit_parts": 2}, {}, "logit_parts"),
        ({"hidden_size": 64}, {}, "takes no router with hidden_size"),
        ({"sort": "ragged"}, {}, "takes no router with sort"),
        ({"select": "table"}, {"count_best": False}, "select: table"),
        ({"score": "x * x", "bias": "score"}, {}, "count_best needs a built-in score"),
        ({"guard": "mask"}, {"guard": "none"}, "guard must be the router's"),
        ({}, {"top_k": 2}, "top_k must be the router's"),
        ({}, {"z_coeff": 0.1}, "z_coeff needs z_loss"),
    ],
)
def test_what_it_would_get_wrong_is_refused(router, fields, message):
    with pytest.raises(moegen.InputError, match=message):
        moegen.BalancedRouter(moegen.Router(**SIZES, **router), **fields)
