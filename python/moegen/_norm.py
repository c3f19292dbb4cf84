"""The norm. Its keywords are its spec's fields."""

from collections.abc import Sequence

import torch

from moegen._kernel import Kernel, Outputs


class Norm(Kernel):
    """The residual's addition and RMSNorm, and perhaps the quantising of the result."""

    __module__ = "moegen"
    _kind = "norm"

    def __call__(
        self,
        hidden: torch.Tensor,
        norm_weights: torch.Tensor,
        residual: torch.Tensor | None = None,
        *,
        norm_epsilon: float | None = None,
        tensor_scale: torch.Tensor | None = None,
        out: Sequence[torch.Tensor] | None = None,
    ) -> Outputs:
        """Gives `normed`, and then those of `new_residual`, `quantized` and `scales` that the spec has."""
        named = {
            "hidden": hidden,
            "norm_weights": norm_weights,
            "residual": residual,
            "norm_epsilon": norm_epsilon,
            "tensor_scale": tensor_scale,
        }
        outputs: Outputs = self._run(named, out, self._tuple)
        return outputs
