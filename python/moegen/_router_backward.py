"""The router's backward pass. Its keywords are its spec's fields."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch

from moegen._configs import overridden
from moegen._kernel import Kernel, Outputs
from moegen._router import Router, lent_fields


class RouterBackward(Kernel):
    """From the gradient of a router's weights to that of its logits. Autograd calls it for you."""

    __module__ = "moegen"
    _kind = "router_backward"

    @classmethod
    def of(cls, router: Router | Mapping[str, Any], **fields: Any) -> Self:
        """The backward pass of a router, or of one with that spec. `fields` override."""
        return cls(**overridden(lent_fields(router, cls._kind), fields))

    def __call__(
        self,
        logits: torch.Tensor,
        ids: torch.Tensor,
        weight_grads: torch.Tensor,
        *,
        out: Sequence[torch.Tensor] | None = None,
        **others: torch.Tensor | float | None,
    ) -> Outputs:
        """Gives `logit_grads`, and the terms of any scales' gradients. `others` are as the router was given them."""
        named: dict[str, Any] = {**others, "logits": logits, "ids": ids, "weight_grads": weight_grads}
        outputs: Outputs = self._run(named, out, self._tuple)
        return outputs
