"""The sort. Its keywords are its spec's fields."""

from collections.abc import Sequence

import torch

from moegen._kernel import Kernel, Outputs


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
        capacity: int | None = None,
        out: Sequence[torch.Tensor] | None = None,
        workspace: torch.Tensor | None = None,
    ) -> Outputs:
        """The layouts `blocks` and `aligned` take `block_size`, `ragged` takes `weights`, and `masked` `capacity`."""
        named = {
            "ids": ids,
            "weights": weights,
            "expert_map": expert_map,
            "block_size": block_size,
            "sorted_length": sorted_length,
            "capacity": capacity,
            "workspace": workspace,
        }
        outputs: Outputs = self._run(named, out, self._tuple)
        return outputs
