"""Compares a router's weights and ids with the engine's."""

from collections.abc import Sequence

import torch

import moegen
from moegen._engines import probe
from moegen._engines.check.tally import Verdict
from moegen._engines.check.ties import Ties
from moegen._engines.routing import Routing


def _is_live(routing: Routing) -> torch.Tensor:
    """From the inputs, so that a row that is wrongly given no experts still counts."""
    given, logits = routing.arguments, routing.logits
    is_live = logits.isfinite().all(1)
    if "is_padding" in given:
        is_live &= ~given["is_padding"]
    if "valid_rows" in given:
        is_live &= torch.arange(len(logits), device=logits.device) < given["valid_rows"]
    return is_live


def same_routes(routing: Routing, ours: Sequence[torch.Tensor], theirs: Sequence[torch.Tensor]) -> Verdict:
    """Each result starts with weights and ids. A near tie's routed weights belong to other experts, and may differ."""
    if [part.shape for part in ours[:2]] != [part.shape for part in theirs[:2]]:
        raise moegen.Error("the engine gives outputs of another shape")
    spec, top_k = routing.spec, routing.spec.top_k
    (weights, ids), (their_weights, their_ids) = (probe.in_order(each, top_k) for each in (ours, theirs))
    is_same = ids == their_ids
    has_same_experts, ties = is_same[:, :top_k].all(1), Ties(routing)
    is_near_tie = ~has_same_experts & ties.allow(ids[:, :top_k]) & ties.allow(their_ids[:, :top_k])

    errors = (weights - their_weights).abs()
    errors[:, :top_k].masked_fill_(~has_same_experts[:, None], 0)
    is_close = (errors <= probe.allowed_errors(spec, their_weights)).all(1) & weights.isfinite().all(1)
    agrees = (has_same_experts | is_near_tie) & is_same[:, top_k:].all(1) & is_close
    error = errors.amax(1) / their_weights.abs().amax(1).clamp(min=torch.finfo(torch.float32).tiny)
    return Verdict(_is_live(routing) & their_weights.isfinite().all(1), ~agrees, is_near_tie, error)
