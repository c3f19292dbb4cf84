"""The loads that are forced on the routers of a model."""

from collections.abc import Mapping, Sequence, Set
from typing import Any

import torch

from moegen import _devices, _native
from moegen._devices import Device
from moegen._errors import InputError
from moegen._loads import decks
from moegen._loads.decks import Deck, DeckShape
from moegen._loads.devices import at_rest
from moegen._loads.draws import Draws
from moegen._loads.sources import DRAW, Load, SourceName, loads_of, open_source
from moegen._router import Router


class _Deals:
    def __init__(self, router: Router, layers: int, seed: int, device: torch.device) -> None:
        self._decks = [Deck(layer, DeckShape.of(router.spec), seed, device) for layer in range(layers)]

    def arguments(self, layer: int) -> dict[str, Any]:
        deck = self._decks[layer]
        return {**deck.arguments(), "deck_experts": deck.shape.experts}

    def upload(self, first: int, loads: Sequence[Load]) -> None:
        decks.fill_or_warn(self._decks[first : first + len(loads)], loads)

    def advance(self) -> None:
        decks.advance(self._decks)


class Distributions:
    """A load for each layer. It routes as the C++ class of this name does.

    The memory is torch's, so that torch.compile can see it, and so that freeing it cannot break a graph capture.
    """

    __module__ = "moegen"

    def __init__(
        self,
        experts: Router | int,
        layers: int = 1,
        *,
        seed: int = 0,
        device: Device = None,
        routed_layers: Sequence[int] = (),
    ) -> None:
        """`experts` is a router with `deck=True`, or the number of experts of one with `select="sample"`.

        Every layer starts as "uniform". Processes that are given one `seed` route alike. Given `routed_layers`, the
        rising numbers of the layers that have a router, a file may list those alone.
        """
        self._experts: int = experts.spec["experts"] if isinstance(experts, Router) else experts
        self._layers, self._routed = layers, list(routed_layers)
        _native.check_sampling_sizes(self._experts, layers)
        self._state: _Deals | Draws
        if not isinstance(experts, Router):
            self._state = Draws(experts, layers, seed, _devices.resolve(device))
        elif experts.spec["deck"]:
            self._state = _Deals(experts, layers, seed, _devices.resolve(device))
        else:
            raise InputError("the router must be made with deck=True, or no load can be forced on it")
        self.set("uniform")

    @property
    def experts(self) -> int:
        return self._experts

    @property
    def layers(self) -> int:
        return self._layers

    def set(self, source: SourceName) -> None:
        """Sets every layer from a name such as "real", "balanced" or "zipf:1.2", or from a file."""
        self._state.upload(0, loads_of(open_source(source, self._experts), self._layers, self._routed))

    def set_layer(self, layer: int, weights: Sequence[float] | torch.Tensor) -> None:
        """Gives one layer these shares or counts, one for each expert."""
        self._check_layer(layer)
        # Iterating over these would give something, but not the weights.
        if isinstance(weights, Mapping | Set | str | bytes):
            raise InputError(f"weights must be a list with a number for each expert, not {type(weights).__name__}")
        with at_rest([weights.device] if isinstance(weights, torch.Tensor) else []):
            values = weights.tolist() if isinstance(weights, torch.Tensor) else weights
        self._state.upload(layer, [Load(DRAW, _native.normalized([float(value) for value in values], self._experts))])

    def bind(self, layer: int) -> dict[str, Any]:
        """That layer's arguments, as in `router(logits, **distributions.bind(layer))`."""
        self._check_layer(layer)
        return self._state.arguments(layer)

    def advance(self) -> None:
        """Moves every layer on. Capture it once a step, and each replay routes to other experts."""
        self._state.advance()

    def _check_layer(self, layer: int) -> None:
        if not 0 <= layer < self._layers:
            raise InputError(f"layer must be from 0 to {self._layers - 1}, not {layer}")
