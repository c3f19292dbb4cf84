"""The load that a patch forces on its routers, and the one that it records."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from moegen import _devices
from moegen._errors import InputError
from moegen._loads import decks
from moegen._loads.decks import Deck, DeckShape
from moegen._loads.recording import Recorder
from moegen._loads.sources import SourceName, loads_of, open_source
from moegen._patch.adapters import Pair
from moegen._patch.passes import MOST_OPEN_PASSES, is_recomputing
from moegen._patch.routes import SpecRoute
from moegen._patch.sites import Site


def _zero_if_recomputing(step: Tensor) -> Tensor:
    """An op, since a compiled graph that a checkpoint runs again cannot know that while it is traced."""
    return torch.zeros_like(step) if is_recomputing() else step.clone()


_unless_recomputing = torch.library.custom_op("moegen::unless_recomputing", _zero_if_recomputing, mutates_args=())
_unless_recomputing.register_fake(torch.empty_like)


class LoadRoute(SpecRoute):
    def __init__(self, spec: dict[str, Any], tensors: dict[str, Tensor], advanced: Sequence[Deck]) -> None:
        super().__init__({**spec, "deck": "deck" in tensors, "count_logical": "logical_load" in tensors})
        self._tensors, self._advanced = tensors, advanced
        self._passes = 0
        self._passes_by_ticket: dict[int, int] = {}

    def __call__(self, logits: Tensor, dtype: torch.dtype, **tensors: Tensor) -> Pair:
        tensors |= self._tensors
        is_compiling = torch.compiler.is_compiling()
        if is_compiling and torch.is_grad_enabled():
            return self._call_in_graph(logits, dtype, tensors)
        if "deck_turn" in tensors and not is_compiling and (later := self._later_passes()):
            tensors["deck_turn"] = tensors["deck_turn"] - later
        if is_recomputing():
            if "logical_load" in tensors:
                tensors["logical_load"] = torch.zeros_like(tensors["logical_load"])
        elif self._advanced:
            decks.advance(self._advanced)
        return super().__call__(logits, dtype, **tensors)

    def _later_passes(self) -> int:
        """Than this one. A checkpoint restores torch's generator, so a recomputation draws its own pass's ticket."""
        ticket = int(torch.randint(2**62, (), device="cpu"))
        if is_recomputing():
            return self._passes - self._passes_by_ticket.get(ticket, self._passes)
        self._passes += 1
        self._passes_by_ticket[ticket] = self._passes
        if len(self._passes_by_ticket) > MOST_OPEN_PASSES:
            del self._passes_by_ticket[next(iter(self._passes_by_ticket))]
        return 0

    def _call_in_graph(self, logits: Tensor, dtype: torch.dtype, tensors: dict[str, Tensor]) -> Pair:
        if self._advanced:
            step = _unless_recomputing(torch.ones_like(tensors["deck_turn"]))
            for deck in self._advanced:
                deck.turn.add_(step)
        if (load := tensors.get("logical_load")) is not None:
            tensors["logical_load"] = torch.zeros_like(load)
        routing = super().__call__(logits, dtype, **tensors)
        if load is not None:
            load.add_(_unless_recomputing(tensors["logical_load"]))
        return routing


class PatchLoads:
    """The layers of a second transformers model in the same module come after those of the first."""

    def __init__(self, sites: Sequence[Site], source: SourceName | None, seed: int, *, records: bool) -> None:
        counts = {site.stack: len(site.layers) for site in sites}
        firsts = dict(zip(counts, itertools.accumulate(counts.values(), initial=0), strict=False))
        self.layers = sum(counts.values())
        self.recorder = Recorder() if records else None
        self.decks: list[Deck] = []
        self.routes: list[SpecRoute] = []
        self.routed_layers = [firsts[site.stack] + site.layer for site in sites]
        of_stacks: dict[tuple[str, torch.device], list[Deck]] = {}
        for site, layer in zip(sites, self.routed_layers, strict=True):
            tensors, advanced = {}, []
            if source is not None:
                device = _device_of(site, "distribution")
                self.decks.append(Deck(layer, DeckShape.of(site.spec), seed, device))
                tensors = self.decks[-1].arguments()
                # The first router that a forward pass meets moves them all on.
                if (site.stack, device) not in of_stacks:
                    advanced = of_stacks[site.stack, device] = []
                of_stacks[site.stack, device].append(self.decks[-1])
            if self.recorder is not None:
                tensors["logical_load"] = self.recorder.add_layer(
                    layer, site.spec["experts"], _device_of(site, "record")
                )
            self.routes.append(LoadRoute(site.spec, tensors, advanced) if tensors else SpecRoute(site.spec))
        if source is not None:
            self.set(source)

    def set(self, source: SourceName) -> None:
        routed = sorted({deck.layer for deck in self.decks})
        sizes = {deck.shape.experts for deck in self.decks}
        loads = {experts: loads_of(open_source(source, experts), self.layers, routed) for experts in sizes}
        decks.fill_or_warn(self.decks, [loads[deck.shape.experts][deck.layer] for deck in self.decks])


def _device_of(site: Site, keyword: str) -> torch.device:
    try:
        return _devices.resolve(next(site.module.parameters()).device)
    except InputError as error:
        raise InputError(f"{keyword}= needs {site.name} on its GPU already: {error}") from error
