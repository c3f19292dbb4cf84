"""What MOEGEN_PLUGIN=check takes for the same result, for a near tie and for a real difference."""

import pytest
import torch
from engine_checks import normal, some_bias
from test_engine_probe import MODELS, in_torch

import moegen.vllm
from moegen._engines.check.routes import same_routes
from moegen._engines.check.slots import same_blocks
from moegen._engines.check.values import close
from moegen._engines.routing import Routing


def words(verdict):
    """A word for each row."""
    ties = torch.zeros_like(verdict.differs) if verdict.is_near_tie is None else verdict.is_near_tie
    rows = zip(verdict.is_live.tolist(), verdict.differs.tolist(), ties.tolist(), strict=True)
    return ["out" if not live else "differs" if differs else "tie" if tie else "same" for live, differs, tie in rows]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize(("experts", "top_k", "score", "groups", "kept", "has_bias"), MODELS)
def test_rounding_is_no_difference_and_each_fault_is(experts, top_k, score, groups, kept, has_bias, dtype, device):
    logits = (2 * normal(600, experts) - 3).to(dtype)
    bias = some_bias(experts) / (8 if score == "softmax" else 2) if has_bias else None
    routing = Routing(
        logits.to(device),
        top_k,
        score,
        True,
        groups=groups,
        groups_kept=kept,
        bias=bias.to(device) if has_bias else None,
        scale=2.5,
        shared_experts=1,
        shared_id=experts,
        shared_weight=0.4,
    )
    ours = routing.run()

    def against(fault=None):
        theirs = in_torch(logits, bias, top_k, score, groups, kept, fault)
        return words(same_routes(routing, ours, [part.to(device) for part in theirs]))

    assert set(against()) <= {"same", "tie"}
    if dtype is torch.bfloat16 and experts > 8:
        assert "tie" in against()
    faults = ["score", "no renormalising", "scale", "shared id", "shared weight"]
    for fault in faults + ["no bias", "bias weighs"] * has_bias + ["group value", "groups kept"] * (groups > 1):
        assert "differs" in against(fault), fault


def judged(device, row, their_ids, our_ids=None, score="sigmoid", **more):
    """One row, routed to two experts. Each side has the weights that go with its ids."""
    logits = torch.tensor([row], device=device)
    more = {name: torch.tensor(each, device=device) if isinstance(each, list) else each for name, each in more.items()}
    routing = Routing(logits, 2, score, False, **more)
    ours = routing.run()

    def with_ids(ids):
        ids = torch.tensor([ids], device=device)
        return (ids[:, :, None] == ours[1][:, None]).mul(ours[0][:, None]).sum(2), ids

    (word,) = words(same_routes(routing, with_ids(our_ids) if our_ids else ours, with_ids(their_ids)))
    return word


ROW = [2.0, 1.0, 1.0 - 1e-5, 0.98, -1.0, -2.0, -3.0, -3.0]


@pytest.mark.parametrize("score", ["softmax", "sigmoid", "sqrtsoftplus"])
@pytest.mark.parametrize(
    ("ids", "word"),
    [
        ([1, 0], "same"),
        ([0, 2], "tie"),
        ([0, 3], "differs"),
        ([1, 2], "differs"),  # a tie between the others does not excuse dropping the best
        ([0, 0], "differs"),
        ([0, 8], "differs"),
        ([-1, -1], "differs"),
    ],
)
def test_a_near_tie_is_told_from_a_wrong_expert_on_either_side(ids, word, score, device):
    assert judged(device, ROW, ids, score=score) == word
    assert judged(device, ROW, [0, 1], our_ids=ids, score=score) == word


def test_ties_are_between_keys_and_not_logits(device):
    bias = [0.0] * 8
    bias[2], bias[4] = -0.1, float(torch.tensor(1.0).sigmoid() - torch.tensor(-1.0).sigmoid()) - 1e-6
    assert [judged(device, ROW, [0, other], bias=bias) for other in (2, 4)] == ["differs", "tie"]


def test_a_tie_between_groups_may_change_every_expert(device):
    row, groups = [2.0, 1.0, -1.0, 2.0 - 1e-5, -2.0, -3.0, 1.9, 1.8, 0.0], {"groups": 3, "groups_kept": 1}
    found = [judged(device, row, ids, **groups) for ids in ([3, 4], [3, 5], [6, 7], [0, 3])]
    assert found == ["tie", "differs", "differs", "differs"]


def test_a_kept_group_that_is_passed_over_is_no_tie(device):
    row = [2.0, 0.0, -3.0, 1.0, -3.0, -3.0, -1.0, -2.0, -3.0]
    assert judged(device, row, [0, 1], groups=3, groups_kept=2) == "differs"


def test_ties_are_found_through_an_expert_map(device):
    names = torch.arange(8, dtype=torch.int32, device=device).flip(0) + 8
    assert [judged(device, ROW, [15, other], expert_map=names) for other in (14, 13, 12)] == ["same", "tie", "differs"]


@pytest.mark.parametrize(("token", "word"), [(0, "differs"), (1, "tie"), (5, "tie"), (6, "differs")])
def test_a_hash_table_has_no_ties_but_in_image_rows(token, word, device):
    table = torch.tensor([[0, 1]] * 8, dtype=torch.int32, device=device)
    images = {"bias_vl": [0.0] * 8, "image_token_lo": 1, "token_ids": [token]}
    assert judged(device, ROW, [0, 2], score="sqrtsoftplus", table=table, **images) == word


@pytest.mark.parametrize("guard", ["is_padding", "valid_rows"])
def test_padding_and_rows_that_are_not_finite_are_left_out(guard, device):
    logits = normal(7, 16, device=device)
    logits[0, 3] = torch.nan
    padding = torch.arange(7, device=device) >= 5 if guard == "is_padding" else torch.tensor([5], device=device)
    routing = Routing(logits, 2, "softmax", True, **{guard: padding})
    weights, ids = routing.run()
    their_weights, their_ids = weights.clone(), ids.clone()
    their_ids[0], their_ids[5:], their_weights[5:] = 3, 9, 0.5
    their_weights[1] *= 1 + 1e-6
    their_weights[2] *= 1.01
    weights[3, 1] = torch.nan
    verdict = same_routes(routing, (weights, ids), (their_weights, their_ids))
    assert words(verdict) == ["out", "same", "differs", "differs", "same", "out", "out"]
    assert float(verdict.error[2]) == pytest.approx(0.01, rel=0.02)


def test_values_are_compared_row_by_row(device):
    ours = normal(6, 16, device=device) * torch.tensor([1e3, 1e-3, 1, 1, 0, 1], device=device)[:, None]
    theirs = ours.bfloat16().float()
    theirs[1, 0] += 2e-4
    ours[2, 5], theirs[3, 5], ours[5, 0] = torch.nan, torch.inf, torch.inf
    assert words(close(ours, theirs, 2**-6)) == ["same", "differs", "differs", "out", "same", "differs"]


# Blocks of 2: expert 0 has slots 0, 2 and 4, expert 1 has 1 and 5, and expert 3 has 3. Padding is 8.
IDS = [[0, 1], [0, 3], [0, 1], [-1, -1]]
SLOTS, OWNERS = [4, 0, 2, 8, 5, 1, 3, 8], [0, 0, 1, 3]


@pytest.mark.parametrize(
    ("slots", "owners", "total", "differing"),
    [
        (SLOTS, OWNERS, 8, []),
        ([*SLOTS, 6, 7], [*OWNERS, 2], 10, []),  # the padding row has a block
        ([4, 0, 2, 8, 5, 3, 1, 8], OWNERS, 8, [0, 1]),
        (SLOTS, [0, 0, 1, 2], 8, [1]),
        ([4, 0, 8, 8, 5, 1, 3, 8], OWNERS, 8, [1]),
        ([4, 0, 2, 0, 5, 1, 3, 8], OWNERS, 8, [0]),
        (SLOTS, OWNERS, 6, [1]),
        ([4, 0, 2, -1, 5, 1, 3, 8], OWNERS, 8, [0, 1, 2]),
    ],
    ids=["order", "padding", "swapped", "owner", "lost", "twice", "short", "stray"],
)
def test_a_sort_has_the_same_slots_for_each_expert(slots, owners, total, differing, device):
    ids = torch.tensor(IDS, dtype=torch.int32, device=device)
    ours = moegen.vllm.moe_align_block_size(ids, 2, 4)
    theirs = [torch.full_like(part, -77) for part in ours]  # what lies past the end does not matter
    for part, values in zip(theirs, (slots, owners, [total]), strict=True):
        part[: len(values)] = torch.tensor(values)
    want = ["differs" if row in differing else "same" for row in range(3)] + ["out"]
    assert words(same_blocks(ids, 2, ours, theirs)) == words(same_blocks(ids, 2, theirs, ours)) == want


def test_a_slot_of_no_expert_is_left_out_of_a_live_row(device):
    ids = torch.tensor([[0, -1]], dtype=torch.int32, device=device)
    ours, theirs = (moegen.vllm.moe_align_block_size(each, 2, 4) for each in (ids, ids.abs()))
    assert words(same_blocks(ids, 2, ours, theirs)) == ["same"]


def test_an_empty_block_too_many_is_a_difference(device):
    ids = torch.tensor(IDS[:3], dtype=torch.int32, device=device)
    slots, owners, total = ours = moegen.vllm.moe_align_block_size(ids, 2, 4)
    assert words(same_blocks(ids, 2, ours, (slots, owners, total + 2))) == ["differs"] * 3
