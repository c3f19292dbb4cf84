"""The dispatch. Its keywords are its spec's fields."""

from collections.abc import Sequence

import torch

from moegen._kernel import Kernel, Outputs


class Dispatch(Kernel):
    """Copies each token's row to its positions in expert order, and perhaps quantises it."""

    __module__ = "moegen"
    _kind = "dispatch"

    def __call__(
        self,
        hidden: torch.Tensor,
        positions: torch.Tensor,
        *,
        sorted_rows: int | None = None,
        m_indices: torch.Tensor | None = None,
        counts: torch.Tensor | None = None,
        tensor_scale: torch.Tensor | None = None,
        out: Sequence[torch.Tensor] | None = None,
    ) -> Outputs:
        """Gives `dispatched`, and any `scales`.

        Indexed padding takes `m_indices`, which is as long as the buffer.
        Masked padding takes `counts` and `sorted_rows`.
        """
        named = {
            "hidden": hidden,
            "positions": positions,
            "sorted_rows": sorted_rows,
            "m_indices": m_indices,
            "counts": counts,
            "tensor_scale": tensor_scale,
        }
        outputs: Outputs = self._run(named, out, self._tuple)
        return outputs
