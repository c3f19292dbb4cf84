"""The kernels around the router. The keywords of each are its spec's fields."""

from collections.abc import Sequence

import torch

from moegen._kernel import Kernel, Outputs


class Gate(Kernel):
    """From hidden states to logits, for up to `gate_rows` rows."""

    __module__ = "moegen"
    _kind = "gate"

    def __call__(
        self, hidden: torch.Tensor, gate_weights: torch.Tensor, *, out: torch.Tensor | None = None
    ) -> torch.Tensor:
        return self._run({"hidden": hidden, "gate_weights": gate_weights}, None if out is None else (out,))[0]


class Sorter(Kernel):
    """A stable sort of anyone's ids by expert."""

    __module__ = "moegen"
    _kind = "sort"

    def __call__(
        self,
        ids: torch.Tensor,
        weights: torch.Tensor | None = None,
        expert_map: torch.Tensor | None = None,
        *,
        block_size: int | None = None,
        sorted_length: int | None = None,
        out: Sequence[torch.Tensor] | None = None,
    ) -> Outputs:
        """The layout `blocks` takes `block_size`, and `ragged` takes `weights`."""
        named = {
            "ids": ids,
            "weights": weights,
            "expert_map": expert_map,
            "block_size": block_size,
            "sorted_length": sorted_length,
        }
        return self._run_named(named, out)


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
        return self._run({"input": input, "valid_rows": valid_rows, **constants}, None if out is None else (out,))[0]
