"""A distribution that the environment forces on a served model."""

from collections.abc import Iterable

import torch

import moegen
from moegen._distributions import REAL
from moegen._engines.fallback import leave_to_engine


class ForcedLayer:
    def __init__(self, tensors: dict[str, torch.Tensor], advances: moegen.Distributions | None) -> None:
        self._tensors = tensors
        self._advances = advances
        self.has_drawn = False

    def draw(self) -> dict[str, torch.Tensor]:
        """The router's arguments for this step."""
        self.has_drawn = True
        if self._advances is not None:
            self._advances.advance()
        return self._tensors


def force(
    source: str, held: Iterable[int], *, experts: int, layers: int, seed: int, device: torch.device
) -> dict[int, ForcedLayer]:
    """Those of the layers `held` by this process that are to draw. The others route as they would anyway.

    `layers` counts all of the model's, dense ones too, so that a file means the same on every pipeline stage.
    """
    distributions = moegen.Distributions(experts, layers, seed=seed, device=device)
    distributions.set(source)
    forced: dict[int, ForcedLayer] = {}
    for layer in sorted(set(held)):
        tensors = distributions.bind(layer)
        if int(tensors["sample_mode"]) != REAL:
            # The first layer to run moves all of them on, so that a step has one such kernel.
            forced[layer] = ForcedLayer(tensors, None if forced else distributions)
    return forced


def check_all_drew(forced: dict[int, ForcedLayer]) -> None:
    """Some models hold a router, and then route in code of their own."""
    for index, layer in forced.items():
        if not layer.has_drawn:
            leave_to_engine(f"layer {index}", "the model ran without calling its router", forced=True)
