"""The combine. Its keywords are its spec's fields."""

from collections.abc import Sequence
from typing import Any

import torch

from moegen._kernel import Kernel, Outputs


class Combine(Kernel):
    """The weighted sum of each token's results, and perhaps the shared expert, the residual and the next norm."""

    __module__ = "moegen"
    _kind = "combine"

    def __call__(
        self,
        expert_outputs: torch.Tensor,
        positions: torch.Tensor | None = None,
        weights: torch.Tensor | None = None,
        *,
        out: Sequence[torch.Tensor] | None = None,
        **others: torch.Tensor | float | None,
    ) -> Outputs:
        """Gives `combined`, or with a norm what that gives.

        `others` are `shared_output`, `shared_gate` and `scale`, and a norm's `residual`, `norm_weights`, `norm_epsilon`
        and `tensor_scale`.
        """
        named: dict[str, Any] = others
        named["expert_outputs"], named["positions"], named["weights"] = expert_outputs, positions, weights
        outputs: Outputs = self._run(named, out, self._tuple)
        return outputs
