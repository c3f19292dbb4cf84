"""A router's loss and its sums, and their backward pass. Their keywords are their specs' fields."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch

from moegen._configs import overridden
from moegen._kernel import Kernel, Outputs
from moegen._router import Router, lent_fields

# These allow shortcuts. A router with any other field goes the long way, so a new one is never silently ignored.
# With these alone, the ids are those of the best scores.
PLAIN_FIELDS = frozenset(
    {"kernel", "schedule", "experts", "top_k", "score", "renormalize", "epsilon", "scale", "guard", "padding_id"}
    | {"logits_dtype", "weights_dtype", "ids_dtype", "pdl", "constant_tables", "batch_invariant"}
    | {"dense_weights", "logical_ids", "count_load", "count_logical"}
)
# With these, the weights follow from the logits and the ids as BalanceBackward has it.
CHOOSING_FIELDS = (
    PLAIN_FIELDS
    | {"bias", "vl_bias", "groups", "groups_kept", "group_top", "zero_dropped_groups"}
    | {"select", "replay_dtype", "deck", "advance_next", "row_classes", "group_quota", "threshold", "top_p", "min_k"}
    | {"candidates", "candidate_rows"}
)
SHARED_FIELDS = ("experts", "top_k", "score", "guard", "logits_dtype")


def fields_set_in(router_key: str) -> set[str]:
    return set(json.loads(router_key))


class Balance(Kernel):
    """The balancing loss and perhaps the z loss, and the sums over each sequence's rows that they are made of."""

    __module__ = "moegen"
    _kind = "balance"

    @classmethod
    def of(cls, router: Router | Mapping[str, Any], **fields: Any) -> Self:
        """For the logits and the logical ids of a router, or of one with that spec. `fields` override."""
        return cls(**overridden(lent_fields(router, cls._kind), fields))

    def __call__(
        self,
        logits: torch.Tensor,
        ids: torch.Tensor | None = None,
        *,
        out: Sequence[torch.Tensor] | None = None,
        **others: torch.Tensor | float | None,
    ) -> Outputs:
        """Gives `loss`, `prob_sums`, `counts`, `live_rows`, and any `z_sums`. `others` are the spec's, by name."""
        outputs: Outputs = self._run({**others, "logits": logits, "ids": ids}, out, self._tuple)
        return outputs


class BalanceBackward(Kernel):
    """From the gradients of a Balance's outputs to that of its logits. Autograd calls it for you."""

    __module__ = "moegen"
    _kind = "balance_backward"

    def __call__(
        self, logits: torch.Tensor, *, out: torch.Tensor | None = None, **others: torch.Tensor | float | None
    ) -> torch.Tensor:
        """`others` are the Balance's `counts` and `live_rows`, the gradients, and the rest of the spec's, by name."""
        output: torch.Tensor = self._run({**others, "logits": logits}, None if out is None else (out,))[0]
        return output
