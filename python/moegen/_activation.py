"""The activations. Their keywords are their spec's fields."""

from collections.abc import Sequence
from typing import Any

import torch

from moegen._kernel import Kernel


class Activation(Kernel):
    """The activation between an expert's GEMMs."""

    __module__ = "moegen"
    _kind = "activation"

    def __call__(
        self,
        input: torch.Tensor,  # noqa: A002 - the tensor's documented name
        valid_rows: torch.Tensor | None = None,
        *,
        out: torch.Tensor | Sequence[torch.Tensor] | None = None,
        **others: torch.Tensor | float | None,
    ) -> Any:
        """Gives the output, or the `Outputs` (output, scales) if the spec has scales. `out` has the same form.

        Rows from `valid_rows` on are neither read nor written. `others` are `m_indices`, `counts` and `tensor_scale`,
        and constants, such as `limit`, that replace the spec's.
        """
        named: dict[str, Any] = others
        named["input"], named["valid_rows"] = input, valid_rows
        outs: Any = out
        if len(self._entry.output_names) > 1:
            return self._run(named, outs, self._tuple)
        return self._run(named, None if out is None else (outs,))[0]
