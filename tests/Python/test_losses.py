"""The sums of a router's losses, against the same steps in float64 and against transformers."""

from functools import partial

import pytest
import torch
from gradient_checks import SCORES, assert_same_gradients
from torch.nn.functional import one_hot
from torch.testing import assert_close
from transformers.models.mixtral.modeling_mixtral import load_balancing_loss_func

import moegen
from moegen import losses

SEQUENCES, LENGTH, EXPERTS, TOP_K = 3, 50, 24, 3
ROWS = SEQUENCES * LENGTH


@pytest.mark.parametrize(("score", "interleaved"), [(score, index % 2 == 1) for index, score in enumerate(SCORES)])
def test_each_sequence_has_its_sums_and_padding_has_no_part(leaf, device, score, interleaved):
    logits, is_padding = leaf(ROWS, EXPERTS), torch.rand(ROWS).to(device) < 0.2
    ids = logits.topk(TOP_K).indices
    logits.data[is_padding] = torch.nan
    fields = {"sequences": SEQUENCES, "interleaved": interleaved, "z_loss": True, "guard": "mask"}
    balance = moegen.Balance(experts=EXPERTS, top_k=TOP_K, score=score, **fields)
    sums = balance(logits, ids, is_padding=is_padding)

    def by_sequence(values):
        live = values * ~is_padding[:, None]
        return live.view(LENGTH, SEQUENCES, -1).sum(0) if interleaved else live.view(SEQUENCES, LENGTH, -1).sum(1)

    def reference(logits):
        logits = logits.masked_fill(is_padding[:, None], 0)
        scores = SCORES[score](logits)
        return by_sequence(
            torch.cat([scores / scores.sum(1, keepdim=True), logits.logsumexp(1, keepdim=True).square()], 1)
        )

    ours = torch.cat([sums.prob_sums, sums.z_sums[:, None]], 1)
    assert torch.equal(sums.counts.long(), by_sequence(one_hot(ids, EXPERTS).sum(1)))
    assert_close(ours.double(), reference(logits.double()), rtol=2e-5, atol=0)
    assert_same_gradients(ours, reference, logits)
    assert_close(tuple(balance(logits, ids, is_padding=is_padding)), tuple(sums), rtol=0, atol=0)


@pytest.mark.parametrize("compiled", [False, True])
def test_transformers_loss_pools_the_layers(leaf, device, compiled):
    layers, mask = (leaf(ROWS, EXPERTS), leaf(ROWS, EXPERTS)), torch.rand(SEQUENCES, LENGTH).to(device) < 0.8
    router = moegen.Router(experts=EXPERTS, top_k=TOP_K, guard="mask")
    balance, is_padding = moegen.Balance.of(router), ~mask.flatten()

    def loss(layers):
        sums = [balance(x, router(x, is_padding=is_padding).ids, is_padding=is_padding) for x in layers]
        _, *pooled = (torch.cat(list(of_layers)) for of_layers in zip(*sums, strict=True))
        return losses.transformers_balance(*pooled)

    ours = (torch.compile(loss, fullgraph=True, backend="aot_eager") if compiled else loss)(layers)
    assert_close(ours, load_balancing_loss_func(layers, EXPERTS, TOP_K, mask), rtol=2e-5, atol=0)
    assert_same_gradients(ours, lambda *wide: load_balancing_loss_func(wide, EXPERTS, TOP_K, mask).double(), *layers)


def test_the_other_forms_on_sums_that_are_worked_out_by_hand():
    # Two sequences of four rows, each of which goes to one of two experts.
    prob_sums, counts = torch.tensor([[3.0, 1.0], [2.0, 2.0]]), torch.tensor([[4, 0], [2, 2]], dtype=torch.int32)
    live_rows = torch.tensor([8], dtype=torch.int32)
    assert losses.megatron_balance(prob_sums, counts, live_rows, 1) == (2 * 12 / 16 + 2 * 8 / 16) / 2
    assert losses.torchtitan_balance(prob_sums, counts, 8) == (2 * 3 + 2 + 2) / 8
    assert losses.z_loss(torch.tensor([10.0, 6.0]), live_rows) == 2
    assert losses.bias_step(counts).tolist() == [-1, 1]
    assert losses.megatron_balance(0 * prob_sums, 0 * counts, 0 * live_rows, 1) == 0


def test_no_rows_give_zeros(device):
    logits = torch.empty(0, EXPERTS, device=device)
    sums = moegen.Balance(experts=EXPERTS, top_k=TOP_K)(logits, logits[:, :TOP_K].int())
    assert [one.tolist() for one in sums] == [[0], [[0] * EXPERTS], [[0] * EXPERTS], [0]]


def test_the_z_loss_is_a_mean_over_rows_however_many_slots_are_empty(leaf):
    logits = leaf(ROWS, EXPERTS)
    ids = logits.topk(TOP_K).indices
    ids[:, 1:] = -1
    sums = moegen.Balance(experts=EXPERTS, top_k=TOP_K, z_loss=True, balance_coeff=0)(logits, ids)
    expected = logits.logsumexp(1).square().mean()
    assert_close(losses.z_loss(sums.z_sums, sums.live_rows), expected, rtol=2e-5, atol=0)
    assert_close(sums.loss[0], expected, rtol=2e-5, atol=0)


@pytest.mark.parametrize(
    "fields",
    [
        {"softcap": 30},
        {"logit_bias": True},
        {"device_logit_scale": True},
        {"class_logits": True, "row_classes": 2},
        {"shared_logits": True, "shared_experts": 1, "score": "sigmoid"},
        {"remap": "static"},
        {"packed": True},
    ],
)
def test_a_router_whose_logits_or_ids_are_not_the_experts_own_lends_no_spec(fields):
    with pytest.raises(moegen.InputError, match=f"a router with {next(iter(fields))} lends no spec"):
        moegen.Balance.of({"experts": 8, "top_k": 2, **fields})


def test_the_loss_of_a_router_with_a_gate_and_a_sort_trains_the_gate(leaf, device):
    router = moegen.Router(experts=EXPERTS, top_k=TOP_K, hidden_size=16, hidden_dtype="f32", sort="ragged")
    inputs, logits = (leaf(ROWS, 16), leaf(EXPERTS, 16, scale=0.3)), torch.empty(ROWS, EXPERTS, device=device)
    routes = router(hidden=inputs[0], gate_weights=inputs[1], gate_logits=logits)

    def reference(hidden, gate_weights):
        return (hidden @ gate_weights.T).softmax(1).sum(0) @ routes.counts.double() * EXPERTS / TOP_K / ROWS**2

    assert_same_gradients(moegen.Balance.of(router)(logits, routes.ids).loss[0], reference, *inputs)


def test_sums_that_are_stacked_and_not_joined_are_refused():
    joined, stacked, rows = torch.ones(2, EXPERTS), torch.ones(2, 1, EXPERTS), torch.tensor([4, 4])
    for sums in ((stacked, stacked), (stacked, joined)):
        for loss in (losses.transformers_balance, losses.torchtitan_balance, partial(losses.megatron_balance, top_k=1)):
            with pytest.raises(moegen.InputError, match=r"must be \[sequences, "):
                loss(*sums, rows)
    with pytest.raises(moegen.InputError, match=r"counts must be \[sequences, experts\], not \[2, 1, 24\]"):
        losses.bias_step(stacked)
