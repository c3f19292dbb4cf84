"""The device memory that routers with `select="sample"` draw from."""

import operator
import os
from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from typing import Any

import torch

from moegen import _devices, _native
from moegen._devices import Device
from moegen._errors import InputError

# Values of sample_mode.
REAL, DRAW = 0, 1


def read_source(source: str | os.PathLike[str], experts: int, layers: int) -> list[tuple[int, list[float]]]:
    """Each layer's mode and probabilities. A path object is always a file, even one that is named `uniform`."""
    text = source if isinstance(source, str) else str(Path(source).absolute())
    return _native.read_distributions(text, experts, layers)


class Distributions:
    """A distribution, a mode and a seed for each layer. It draws as the C++ class of this name does.

    The memory is torch's, so that torch.compile can see it, and so that freeing it cannot break a graph capture.
    """

    __module__ = "moegen"

    def __init__(self, experts: int, layers: int = 1, *, seed: int = 0, device: Device = None) -> None:
        """Every layer starts as "uniform". Processes that are given one `seed` draw alike."""
        _native.check_sampling_sizes(experts, layers)
        self._device = _devices.resolve(device)
        self._refuse_capture()
        seeds = [[_native.layer_seed(operator.index(seed) % 2**64, layer), 0] for layer in range(layers)]
        pitch = (experts + 7) // 8 * 8  # keeps each layer aligned for vector loads
        # Inference tensors could not be changed outside that mode.
        with torch.inference_mode(False):
            self._probabilities = torch.zeros(layers, pitch, dtype=torch.float32, device=self._device)[:, :experts]
            self._modes = torch.zeros(layers, 1, dtype=torch.int32, device=self._device)
            self._seeds = torch.tensor(seeds, dtype=torch.int64, device=self._device)
        self._make_views()
        self.set("uniform")

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle parts the views from the tensors that `set` and `advance` change.
        vars(self).update(state)
        self._make_views()

    @property
    def experts(self) -> int:
        return len(self._probabilities[0])

    @property
    def layers(self) -> int:
        return len(self._bound)

    def set(self, source: str | os.PathLike[str]) -> None:
        """Sets every layer from "real", "uniform", "balanced", "zipf:S", "hot:N:SHARE", or a JSON or CSV file."""
        self._upload(0, read_source(source, self.experts, self.layers))

    def set_layer(self, layer: int, weights: Sequence[float] | torch.Tensor) -> None:
        """Makes one layer draw from these probabilities or counts, one for each expert."""
        self._check_layer(layer)
        self._refuse_capture()
        # Iterating over these would give something, but not the weights.
        if isinstance(weights, Mapping | Set | str | bytes):
            raise InputError(f"weights must be a list with a number for each expert, not {type(weights).__name__}")
        values = weights.tolist() if isinstance(weights, torch.Tensor) else weights
        self._upload(layer, [(DRAW, _native.normalized([float(value) for value in values], self.experts))])

    def bind(self, layer: int) -> dict[str, torch.Tensor]:
        """That layer's arguments, as in `router(logits, **distributions.bind(layer))`."""
        self._check_layer(layer)
        return dict(self._bound[layer])

    def advance(self) -> None:
        """Makes every layer draw afresh. Capture it once a step, and each replay draws other experts."""
        self._seeds[:, 1].add_(1)

    def _make_views(self) -> None:
        with torch.inference_mode(False):
            self._bound = [
                {"distribution": probabilities, "seed": seed, "sample_mode": mode}
                for probabilities, seed, mode in zip(self._probabilities, self._seeds, self._modes, strict=True)
            ]

    def _check_layer(self, layer: int) -> None:
        if not 0 <= layer < self.layers:
            raise InputError(f"layer must be from 0 to {self.layers - 1}, not {layer}")

    def _refuse_capture(self) -> None:
        if self._device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            raise InputError("distributions cannot be made or set during a CUDA graph capture")

    def _upload(self, first: int, layers: list[tuple[int, list[float]]]) -> None:
        self._refuse_capture()
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)  # any stream may still be reading the old values
        span = slice(first, first + len(layers))
        self._modes[span] = torch.tensor([[mode] for mode, _ in layers], dtype=torch.int32, device="cpu")
        self._probabilities[span] = torch.tensor([values for _, values in layers], dtype=torch.float32, device="cpu")
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)
