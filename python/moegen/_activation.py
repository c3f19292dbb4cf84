"""The activations. Their keywords are their spec's fields."""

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
        out: torch.Tensor | None = None,
        **constants: float | None,
    ) -> torch.Tensor:
        """Rows from `valid_rows` on are neither read nor written. `constants`, such as `limit`, replace the spec's."""
        named: dict[str, Any] = constants
        named["input"], named["valid_rows"] = input, valid_rows
        output: torch.Tensor = self._run(named, None if out is None else (out,))[0]
        return output
