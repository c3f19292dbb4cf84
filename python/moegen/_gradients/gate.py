"""The gate's gradients, by torch's GEMMs."""

from collections.abc import Collection

import torch
from torch import Tensor

from moegen._gradients.rule import Gradients, Named, Rule


def through_gate(of_logits: Tensor, hidden: Tensor, gate_weights: Tensor, wanted: Collection[str]) -> Gradients:
    dtype = torch.promote_types(hidden.dtype, gate_weights.dtype)
    operand, gradients = of_logits.to(dtype), {}
    if "hidden" in wanted:
        gradients["hidden"] = (operand @ gate_weights.to(dtype)).to(hidden.dtype)
    if "gate_weights" in wanted:
        gradients["gate_weights"] = (operand.mT @ hidden.to(dtype)).to(gate_weights.dtype)
    if "gate_bias" in wanted:
        gradients["gate_bias"] = of_logits.sum(0, dtype=torch.float32)
    return gradients


class GateRule(Rule):
    kept = frozenset({"hidden", "gate_weights"})
    differentiable = frozenset({"gate_logits"})

    def gradients(self, named: Named, given: Gradients, wanted: Collection[str]) -> Gradients:
        return through_gate(given["gate_logits"], named["hidden"], named["gate_weights"], wanted)
