"""Checks routes against float64, allowing either side of a near tie."""

import math
from dataclasses import dataclass

import torch

from bench.harness.checks import Trial, WrongOutputError, require
from bench.harness.contender import Routes
from bench.models import Model


@dataclass(frozen=True)
class Tolerance:
    key: float  # absolute
    weight: float  # relative


MOEGEN_TOLERANCE = Tolerance(key=3e-5, weight=2e-5)
# Peers use approximate tanh, and some round scores or weights to the logits' type.
PEER_TOLERANCES = {"f32": Tolerance(key=2e-3, weight=4e-3), "bf16": Tolerance(key=1.6e-2, weight=1.6e-2)}


def routes_of(trial: Trial) -> Routes:
    return trial.outputs["weights"], trial.outputs["ids"]


def check_draws(ids: torch.Tensor, distribution: torch.Tensor) -> None:
    experts = len(distribution)
    require(((ids >= 0) & (ids < experts)).all(), "ids out of range")
    require((ids.sort(1).values.diff(dim=1) != 0).all(), "repeated ids")
    # Only the first draw follows the distribution itself. The constant covers the long tail of a small count.
    expected = distribution * len(ids)
    counts = torch.bincount(ids[:, 0].long(), minlength=experts)
    require(((counts - expected).abs() <= 5 * expected.sqrt() + 3).all(), "the first column is off the distribution")


class Reference:
    def __init__(self, model: Model, logits: torch.Tensor, bias: torch.Tensor | None) -> None:
        self._model = model
        logits = logits.double()
        if model.score == "softmax":
            self._scores = logits.softmax(1)
        elif model.score == "sigmoid":
            self._scores = logits.sigmoid()
        else:
            self._scores = torch.nn.functional.softplus(logits).sqrt()
        self._keys = logits if bias is None else self._scores + bias.double()

    def check(self, routes: Routes, tolerance: Tolerance) -> None:
        """Columns may come in any order, since some peers leave them unsorted."""
        weights, raw_ids = routes
        shape = (self._keys.shape[0], self._model.top_k)
        if weights.shape != shape or raw_ids.shape != shape:
            raise WrongOutputError(f"outputs have shapes {weights.shape} and {raw_ids.shape}, not {shape}")
        ids = raw_ids.long().clamp(0, self._model.experts - 1)
        bad_rows = {
            "ids out of range": (ids != raw_ids).any(1),
            "repeated ids": (ids.sort(1).values.diff(dim=1) == 0).any(1),
            "wrong experts": self._has_wrong_experts(ids, tolerance.key),
            "wrong weights": self._has_wrong_weights(weights, ids, tolerance.weight),
        }
        counts = torch.stack(list(bad_rows.values())).sum(1).tolist()
        for fault, count in zip(bad_rows, counts, strict=True):
            if count:
                raise WrongOutputError(f"{fault} in {count} of {shape[0]} rows")

    def best(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Each row's weights and ids, and how far it is from a tie among the groups or the experts."""
        model, keys = self._model, self._keys
        margin = keys.new_full((len(keys),), math.inf)
        if model.groups_kept < model.groups:
            grouped = keys.view(len(keys), model.groups, -1)
            values, groups = grouped.topk(2).values.sum(2).sort(1, descending=True)
            margin = values[:, model.groups_kept - 1] - values[:, model.groups_kept]
            dropped = groups[:, model.groups_kept :, None].expand(-1, -1, grouped.shape[2])
            keys = grouped.scatter(1, dropped, -math.inf).flatten(1)
        values, ids = keys.topk(model.top_k + 1)
        return self._weights_of(ids[:, :-1]), ids[:, :-1], margin.minimum(values[:, -2] - values[:, -1])

    def check_weights(self, routes: Routes, tolerance: Tolerance) -> None:
        """For experts that were not chosen by their keys. The ids must be in range."""
        weights, ids = routes
        if self._has_wrong_weights(weights, ids.long(), tolerance.weight).any():
            raise WrongOutputError("wrong weights")

    def _has_wrong_experts(self, ids: torch.Tensor, margin: float) -> torch.Tensor:
        rivals = self._keys.scatter(1, ids, -math.inf)
        worst_chosen = self._keys.gather(1, ids).amin(1)
        groups, kept = self._model.groups, self._model.groups_kept
        if kept == groups:
            return rivals.amax(1) > worst_chosen + margin

        group_values = self._keys.view(len(ids), groups, -1).topk(2).values.sum(2)
        ranked = group_values.sort(1, descending=True).values
        may_keep = group_values >= ranked[:, kept - 1, None] - 2 * margin
        must_keep = group_values > ranked[:, kept, None] + 2 * margin
        in_play = must_keep.scatter(1, ids // (self._model.experts // groups), True)
        best_rival = rivals.view(len(ids), groups, -1).amax(2).masked_fill(~in_play, -math.inf).amax(1)
        return (in_play & ~may_keep).any(1) | (in_play.sum(1) > kept) | (best_rival > worst_chosen + margin)

    def _has_wrong_weights(self, weights: torch.Tensor, ids: torch.Tensor, relative_error: float) -> torch.Tensor:
        return ~torch.isclose(weights.double(), self._weights_of(ids), rtol=relative_error, atol=0.0).all(1)

    def _weights_of(self, ids: torch.Tensor) -> torch.Tensor:
        expected = self._scores.gather(1, ids)
        if self._model.renormalize:
            expected /= expected.sum(1, keepdim=True) + self._model.epsilon
        return expected * self._model.scale
