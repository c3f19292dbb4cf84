"""The device memory that routers with `select="sample"` draw from."""

import operator
from collections.abc import Sequence
from typing import Any

import torch

from moegen import _native
from moegen._loads.devices import at_rest
from moegen._loads.sources import Load


class Draws:
    def __init__(self, experts: int, layers: int, seed: int, device: torch.device) -> None:
        seeds = [[_native.layer_seed(operator.index(seed) % 2**64, layer), 0] for layer in range(layers)]
        pitch = (experts + 7) // 8 * 8  # keeps each layer aligned for vector loads
        with at_rest([device]):
            self._probabilities = torch.zeros(layers, pitch, dtype=torch.float32, device=device)[:, :experts]
            self._modes = torch.zeros(layers, 1, dtype=torch.int32, device=device)
            self._seeds = torch.tensor(seeds, dtype=torch.int64, device=device)
        self._make_views()

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle parts the views from the tensors that `upload` and `advance` change.
        vars(self).update(state)
        self._make_views()

    def arguments(self, layer: int) -> dict[str, torch.Tensor]:
        return dict(self._bound[layer])

    def upload(self, first: int, loads: Sequence[Load]) -> None:
        span = slice(first, first + len(loads))
        with at_rest([self._modes.device]):
            self._modes[span] = torch.tensor([[load.mode] for load in loads], dtype=torch.int32, device="cpu")
            self._probabilities[span] = torch.tensor([load.shares for load in loads], dtype=torch.float32, device="cpu")

    def advance(self) -> None:
        self._seeds[:, 1].add_(1)

    def _make_views(self) -> None:
        with torch.inference_mode(False):
            self._bound = [
                {"distribution": probabilities, "seed": seed, "sample_mode": mode}
                for probabilities, seed, mode in zip(self._probabilities, self._seeds, self._modes, strict=True)
            ]
