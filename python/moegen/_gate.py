"""The gate. Its keywords are its spec's fields."""

import torch

from moegen._kernel import Kernel


class Gate(Kernel):
    """From hidden states to logits."""

    __module__ = "moegen"
    _kind = "gate"

    def __call__(
        self,
        hidden: torch.Tensor,
        gate_weights: torch.Tensor,
        gate_bias: torch.Tensor | None = None,
        *,
        out: torch.Tensor | None = None,
        workspace: torch.Tensor | None = None,
    ) -> torch.Tensor:
        named = {"hidden": hidden, "gate_weights": gate_weights, "gate_bias": gate_bias, "workspace": workspace}
        output: torch.Tensor = self._run(named, None if out is None else (out,))[0]
        return output
