"""Checks a whole layer's first rows against float64."""

import torch

from bench.harness.checks import Trial, require
from bench.harness.contender import Tensors
from bench.models import Model
from bench.references.routes import Reference

# A row's error by its length. Ours has four roundings to bf16. A peer may also round its logits and its weights.
MOEGEN_TOLERANCE = 2**-7
PEER_TOLERANCE = 2**-5


def _routing(model: Model, weights: Tensors, rows: torch.Tensor) -> Reference:
    return Reference(model, rows.double() @ weights["gate_weights"].double().T, weights.get("bias"))


def clearest_rows(model: Model, weights: Tensors, candidates: torch.Tensor, count: int) -> torch.Tensor:
    """Those furthest from a tie, for which every contender must choose the same experts."""
    return candidates[_routing(model, weights, candidates).best()[2].topk(count).indices]


def _expert(row: torch.Tensor, up: torch.Tensor, down: torch.Tensor) -> torch.Tensor:
    gating, linear = (up.double() @ row.double()).chunk(2)
    return down.double() @ (torch.nn.functional.silu(gating) * linear)


def float64_layer(model: Model, weights: Tensors, rows: torch.Tensor) -> torch.Tensor:
    shares, ids, _ = _routing(model, weights, rows).best()
    results = torch.zeros_like(rows, dtype=torch.float64)
    for result, row, row_shares, experts in zip(results, rows, shares, ids.tolist(), strict=True):
        for share, expert in zip(row_shares, experts, strict=True):
            result.add_(share * _expert(row, weights["up_weights"][expert], weights["down_weights"][expert]))
        if "shared_up_weights" in weights:
            result.add_(_expert(row, weights["shared_up_weights"], weights["shared_down_weights"]))
    return results


def check_layer(expected: torch.Tensor, trial: Trial) -> None:
    output = trial.outputs["output"][0]
    require(output.isfinite().all(), "the output is not finite")
    error = float(((output[: len(expected)] - expected).norm(dim=1) / expected.norm(dim=1)).max())
    require(
        error <= (MOEGEN_TOLERANCE if trial.is_ours else PEER_TOLERANCE), f"a row is off by {error:.2g} of its length"
    )
