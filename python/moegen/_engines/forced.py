"""The load that is forced on a served model, and the one that is recorded."""

from collections.abc import Mapping, Sequence

import torch

import moegen
from moegen._configs import Config, routers_as_read
from moegen._engines import check
from moegen._engines.fallback import leave_to_engine, logger
from moegen._loads import decks
from moegen._loads.decks import Deck, DeckShape
from moegen._loads.recording import Recorder
from moegen._loads.sources import REAL, Load, loads_of, open_source
from moegen._text import counted

_CHECKED = "MOEGEN_PLUGIN=check compares its router with the engine's"


class ForcedLayer:
    def __init__(self, deck: Deck, counter: torch.Tensor, following: Deck) -> None:
        self._deck = deck
        self._tensors = {**deck.arguments(), "logical_load": counter}
        # Each router moves the next one on, so a step needs no launch for that. None may move itself.
        self._is_alone = following is deck
        if not self._is_alone:
            self._tensors["next_turn"] = following.turn
        self.has_drawn = False
        self.is_real = True

    def draw(self) -> dict[str, torch.Tensor]:
        """The router's further arguments. They are the same tensors at every step, whatever the load."""
        self.has_drawn = True
        if self._is_alone:
            self._deck.turn.add_(1)
        return self._tensors


class ServedLoad:
    """Of the MoE layers that this process holds.

    `held` has the shape of each one's router, or else the reason why it can only be left to the engine. `layers` counts
    all of the model's, dense ones too, and `routed` lists all that have a router, or is empty if they are not known.
    Processes that route the same tokens need the same `seed`.
    """

    def __init__(
        self,
        source: str,
        held: Mapping[int, DeckShape | str],
        *,
        experts: int,
        layers: int,
        routed: Sequence[int],
        seed: int,
        device: torch.device,
    ) -> None:
        self.experts, self.layer_count, self.routed = experts, layers, list(routed)
        for layer in held.keys() - range(layers):
            leave_to_engine(f"layer {layer}", f"the config has only {counted(layers, 'layer')}", forced=True)
        loads = loads_of(open_source(source, experts), layers, routed)
        if check.is_on:
            held = {layer: _CHECKED if loads[layer].mode == REAL else shape for layer, shape in held.items()}
        self.left = {layer: reason for layer, reason in held.items() if isinstance(reason, str)}
        self.recorder = Recorder()
        self._decks = [
            Deck(layer, shape, seed, device) for layer, shape in sorted(held.items()) if not isinstance(shape, str)
        ]
        self.layers = {
            deck.layer: ForcedLayer(deck, self.recorder.add_layer(deck.layer, experts, device), following)
            for deck, following in zip(self._decks, self._decks[1:] + self._decks[:1], strict=True)
        }
        for layer, reason in self._obstacles(loads).items():
            leave_to_engine(f"layer {layer}", reason, forced=True)
        self.switch(source, loads)

    @property
    def forced_count(self) -> int:
        return sum(not layer.is_real for layer in self.layers.values())

    def check(self, loads: Sequence[Load]) -> None:
        for layer, reason in self._obstacles(loads).items():
            raise moegen.InputError(f'layer {layer} can only be "real": {reason}')

    def switch(self, name: str, loads: Sequence[Load]) -> str | None:
        """Between two steps. It says where the load is out of reach. If it raises, the load in force stays."""
        self.check(loads)
        shortfall = decks.fill(self._decks, [loads[deck.layer] for deck in self._decks])
        self.source = name
        for index, layer in self.layers.items():
            layer.is_real = loads[index].mode == REAL
        if shortfall is not None:
            logger.warning(f"moe-gen: {name}: {shortfall}")
        return shortfall

    def check_all_drew(self) -> None:
        """Some models hold a router, and then route in code of their own."""
        for index, layer in self.layers.items():
            if not layer.has_drawn:
                leave_to_engine(f"layer {index}", "the model ran without calling its router", forced=True)

    def _obstacles(self, loads: Sequence[Load]) -> dict[int, str]:
        return {layer: reason for layer, reason in self.left.items() if loads[layer].mode != REAL}


def routed_layers(config: Config, held: Sequence[int]) -> list[int]:
    """Those of the whole model, for a pipeline stage. There are none unless the config agrees with what it holds."""
    try:
        routed = sorted({layer for layers, _ in routers_as_read(config) for layer in layers})
    except moegen.InputError:
        return []
    return routed if set(held) <= set(routed) else []
