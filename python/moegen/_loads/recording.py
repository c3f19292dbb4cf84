"""The load that routers have counted, and the file that holds it."""

import os
from collections.abc import Iterable, Mapping, Sequence

import torch

from moegen import _native
from moegen._errors import InputError
from moegen._loads.devices import at_rest
from moegen._loads.sources import SourceName, file_text

Counts = dict[int, list[int]]


class Recorder:
    """A counter for each expert of each layer. Each layer's is a tensor of its own, since kernels write them."""

    def __init__(self) -> None:
        self._counters: list[tuple[int, torch.Tensor]] = []

    def add_layer(self, layer: int, experts: int, device: torch.device) -> torch.Tensor:
        """The router's `logical_load`."""
        with at_rest([device]):
            self._counters.append((layer, torch.zeros(experts, dtype=torch.int64, device=device)))
        return self._counters[-1][1]

    def counts(self) -> Counts:
        with at_rest(counter.device for _, counter in self._counters):
            return added_up({layer: counter.tolist()} for layer, counter in self._counters)

    def reset(self) -> None:
        with at_rest(counter.device for _, counter in self._counters):
            for _, counter in self._counters:
                counter.zero_()


def added_up(parts: Iterable[Mapping[int, Sequence[int]]]) -> Counts:
    total: Counts = {}
    for part in parts:
        for layer, counts in part.items():
            total[layer] = [a + b for a, b in zip(total.get(layer, [0] * len(counts)), counts, strict=True)]
    return total


def save_counts(path: SourceName, counts: Counts, layers: int) -> None:
    """A layer that has counted nothing, such as a dense one, is saved as "real"."""
    if not any(any(of_layer) for of_layer in counts.values()):
        raise InputError("no token has been routed since the recording started, so there is no load to save")
    entries = [counts[layer] if any(counts.get(layer, ())) else "real" for layer in range(layers)]
    _native.write_file(os.fspath(path), file_text(entries))
