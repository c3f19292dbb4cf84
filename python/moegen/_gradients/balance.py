"""The gradient of the sums of a router's losses, by their generated backward kernel."""

from collections.abc import Collection

import torch

from moegen._balance import BalanceBackward
from moegen._gradients.rule import Gradients, Named, Rule, Spec


class BalanceRule(Rule):
    kept = frozenset({"logits", "valid_rows", "is_padding"})
    differentiable = frozenset({"prob_sums", "z_sums"})

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self._backward = BalanceBackward(**{**spec, "kernel": "balance_backward", "pdl": False})

    def gradients(self, named: Named, given: Gradients, _: Collection[str], /) -> Gradients:
        def of(name: str, *shape: int) -> torch.Tensor:
            return given[name].contiguous() if name in given else named["logits"].new_zeros(shape, dtype=torch.float32)

        sequences = self.spec["sequences"]
        of_z = of("z_sums", sequences) if self.spec["z_loss"] else None
        return {
            "logits": self._backward(
                **named, prob_sum_grads=of("prob_sums", sequences, self.spec["experts"]), z_sum_grads=of_z
            )
        }
