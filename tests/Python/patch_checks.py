"""What the tests of `moegen.patch` ask of a model that was patched, or refused."""

from typing import Any

import pytest
import torch
from observe_routing import Call, Rankings, calls_of
from small_models import run

import moegen

# The router's promise in f32. In bf16, transformers rounds the score, the sum, the quotient and the product, and
# moe-gen its result, each by half an eps.
_BF16 = torch.finfo(torch.bfloat16).eps
WEIGHT_TOLERANCE = {torch.float32: 2e-5, torch.bfloat16: 3 * _BF16}
# Two keys, each of which may be rounded twice.
TIE_MARGIN = {torch.float32: 1e-5, torch.bfloat16: 2 * _BF16}
# Of a token's hidden state, by length.
OUTPUT_TOLERANCE = {torch.float32: 2e-5, torch.bfloat16: 4 * _BF16}


def check_call(ours: Call, dtype: torch.dtype) -> None:
    theirs = ours.in_transformers()
    assert not ours.rankings.seen, "torch ranked the experts"
    for mine, its in zip(ours.results, theirs.results, strict=True):
        assert type(mine) is type(its)
        if isinstance(its, torch.Tensor):
            assert (mine.dtype, mine.shape, mine.device) == (its.dtype, its.shape, its.device)
    torch.testing.assert_close(ours.other_results(), theirs.other_results(), rtol=0, atol=0)

    same = (ours.chosen() == theirs.chosen()).all(1)
    assert (same | theirs.rankings.near_ties(len(same), TIE_MARGIN[dtype])).all(), "other experts were chosen"
    assert same.float().mean() >= 0.75, "other experts were chosen"
    torch.testing.assert_close(ours.weights()[same], theirs.weights()[same], rtol=WEIGHT_TOLERANCE[dtype], atol=0)


def check_model(model: Any, dtype: torch.dtype, **arguments: Any) -> None:
    with moegen.patch(model, **arguments) as patch, calls_of(model, list(patch.specs)) as our_calls:
        ours = run(model)
    with calls_of(model, list(patch.specs)) as their_calls:
        theirs = run(model)
    assert len({call.module for call in our_calls}) == len(patch.specs) >= 2
    with torch.no_grad():
        for call in our_calls:
            check_call(call, dtype)

    # One near tie that goes the other way changes all that follows in its sequence.
    alike = torch.ones(len(ours), dtype=torch.bool)
    for mine, its in zip(our_calls, their_calls, strict=True):
        alike &= (mine.chosen() == its.chosen()).reshape(len(ours), -1).all(1)
    assert alike.float().mean() >= (0.9 if dtype == torch.float32 else 0.4)
    ours, theirs = ours.cpu().double()[alike], theirs.cpu().double()[alike]
    assert ((ours - theirs).norm(dim=-1) / theirs.norm(dim=-1)).max() <= OUTPUT_TOLERANCE[dtype]


def fingerprint(model: torch.nn.Module) -> dict[str, Any]:
    """The identity of every module's class and attributes, its hooks and its tensors."""
    return {
        name: (type(module), {key: [*value] if isinstance(value, dict) else id(value) for key, value in own.items()})
        for name, module in model.named_modules()
        for own in [vars(module)]
    }


def routes_in_torch(model: Any) -> bool:
    with Rankings() as rankings:
        run(model)
    return bool(rankings.seen)


def assert_refused(model: Any, message: str, **arguments: Any) -> None:
    before = fingerprint(model)
    with pytest.raises(moegen.InputError, match=message):
        moegen.patch(model, **arguments)
    assert fingerprint(model) == before
