"""The sums of a router's losses, and their backward pass. Their keywords are their specs' fields."""

from collections.abc import Sequence
from typing import Any, Self

import torch

from moegen._errors import InputError
from moegen._kernel import Kernel, Outputs
from moegen._router import Router, overridden


class Balance(Kernel):
    """Each sequence's sums of probabilities, its counts of ids, and perhaps its sum for the z loss."""

    __module__ = "moegen"
    _kind = "balance"

    @classmethod
    def of(cls, router: Router, **fields: Any) -> Self:
        """For that router's logits and ids. `fields` override."""
        spec = router.spec
        if spec["logit_bias"] or spec["logit_scale"] != 1 or spec["softcap"]:
            raise InputError(
                "the router transforms its logits. Make a Balance from fields, and give it transformed ones"
            )
        own = {name: spec[name] for name in ("experts", "top_k", "score", "guard", "logits_dtype", "pdl")}
        return cls(**overridden(own, fields))

    def __call__(
        self,
        logits: torch.Tensor,
        ids: torch.Tensor,
        *,
        out: Sequence[torch.Tensor] | None = None,
        **others: torch.Tensor | None,
    ) -> Outputs:
        """Gives `prob_sums`, `counts`, and any `z_sums`. `others` are `valid_rows`, `is_padding` and `workspace`."""
        outputs: Outputs = self._run({**others, "logits": logits, "ids": ids}, out, self._tuple)
        return outputs


class BalanceBackward(Kernel):
    """From the gradients of a Balance's sums to that of its logits. Autograd calls it for you."""

    __module__ = "moegen"
    _kind = "balance_backward"

    def __call__(
        self,
        logits: torch.Tensor,
        prob_sum_grads: torch.Tensor,
        z_sum_grads: torch.Tensor | None = None,
        *,
        out: torch.Tensor | None = None,
        **guard: torch.Tensor | None,
    ) -> torch.Tensor:
        named = {**guard, "logits": logits, "prob_sum_grads": prob_sum_grads, "z_sum_grads": z_sum_grads}
        output: torch.Tensor = self._run(named, None if out is None else (out,))[0]
        return output
