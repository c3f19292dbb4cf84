"""The device memory that routers with `deck=True` deal from."""

import operator
import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Self

import torch

from moegen import _native
from moegen._loads.devices import at_rest
from moegen._loads.sources import Load

# A turn's sign bit. Setting it leaves the count of steps, so ranks that switch at different steps agree again after.
_NOT_DEALING = -(2**63)
_MOST_THREADS = 8


class DeckShape(NamedTuple):
    experts: int
    top_k: int
    groups: int = 1
    groups_kept: int = 1

    @classmethod
    def of(cls, spec: Mapping[str, Any]) -> Self:
        return cls(spec["experts"], spec["top_k"], spec["groups"], spec["groups_kept"] or spec["groups"])


class Deck:
    """One router's. It starts as "real", and its tensors are never replaced."""

    def __init__(self, layer: int, shape: DeckShape, seed: int, device: torch.device) -> None:
        self.layer, self.shape = layer, shape
        self.seed = _native.layer_seed(operator.index(seed) % 2**64, layer)
        rows = _native.deck_rows(shape.experts, shape.top_k)
        with at_rest([device]):
            self.ids = torch.zeros(rows, shape.top_k, dtype=torch.int32, device=device)
            self.turn = torch.tensor([_native.first_turn(self.seed) | _NOT_DEALING], dtype=torch.int64, device=device)

    def arguments(self) -> dict[str, torch.Tensor]:
        return {"deck": self.ids, "deck_turn": self.turn}


def fill(decks: Sequence[Deck], loads: Sequence[Load]) -> str | None:
    """Gives each deck its load, and says where that is out of reach. If it raises, none has changed."""

    def make(deck: Deck, load: Load) -> tuple[bytearray, str | None]:
        return _native.make_deck(deck.shape, load.mode, load.shares, deck.seed)

    with ThreadPoolExecutor(_MOST_THREADS) as pool:
        made = list(pool.map(make, decks, loads))
    with at_rest(deck.ids.device for deck in decks):
        for deck, (ids, _) in zip(decks, made, strict=True):
            if ids:
                deck.ids.view(-1).copy_(torch.frombuffer(ids, dtype=torch.int32))
                deck.turn.bitwise_and_(~_NOT_DEALING)
            else:
                deck.turn.bitwise_or_(_NOT_DEALING)
    shortfalls = {deck.layer: shortfall for deck, (_, shortfall) in zip(decks, made, strict=True) if shortfall}
    return _native.summary_of_shortfalls(shortfalls) if shortfalls else None


def fill_or_warn(decks: Sequence[Deck], loads: Sequence[Load]) -> None:
    if (shortfall := fill(decks, loads)) is not None:
        warnings.warn(shortfall, stacklevel=4)


def advance(decks: Sequence[Deck]) -> None:
    torch._foreach_add_([deck.turn for deck in decks], 1)
