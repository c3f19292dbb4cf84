"""One call for a layer's gate, router and sort, which an engine asks for one after another.

When the gate is called, the other two run ahead with it, in the way that the engine asked for them the last time. Their
results are handed out only if it then asks for the same, on the very tensors that it was given.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import torch

import moegen
from moegen._engines import check, kernels
from moegen._engines.forced import ForcedLayer
from moegen._engines.routing import Routing, Spec, make_router
from moegen._engines.sort import Blocks, EngineSort, Sorted, check_sort

Draw: TypeAlias = dict[str, torch.Tensor] | None
# A routing, and its weights and ids.
Routed: TypeAlias = tuple[Routing, tuple[torch.Tensor, torch.Tensor]]


class Foresight(NamedTuple):
    """How the router will be called."""

    # From the logits. It gives None where the call cannot be foreseen.
    routing: Callable[[torch.Tensor, Draw], Routing | None]
    # The guard that the engine's padding needs, which it may use only once it captures its graphs.
    guard: str
    forced: ForcedLayer | None


class _Ahead(NamedTuple):
    routing: Routing
    blocks: Blocks | None
    outputs: moegen.Outputs


def _make(spec: Spec, gate: moegen.Gate, sort: tuple[int, bool] | None) -> moegen.Router:
    of_gate = gate.spec
    fields = make_router(*spec).spec | {
        name: of_gate[name] for name in ("hidden_size", "hidden_dtype", "gate_dtype", "batch_invariant")
    }
    fields["constant_tables"] &= of_gate["constant_tables"]
    return moegen.Router(**(fields if sort is None else fields | Blocks.fields(*sort)))


def _is_same(a: object, b: object) -> bool:
    if a is b:
        return True
    if isinstance(a, torch.Tensor) and isinstance(b, torch.Tensor):
        return bool(a.data_ptr() == b.data_ptr() and a.shape == b.shape)
    return type(a) is type(b) and a == b


def _is_same_call(a: Routing, b: Routing) -> bool:
    ours, theirs = a.arguments, b.arguments
    return a.key == b.key and ours.keys() == theirs.keys() and all(_is_same(ours[k], theirs[k]) for k in ours)


class Front:
    def __init__(self) -> None:
        self.is_joined = False
        self._foresight: Foresight | None = None
        self._blocks_for: Callable[[int], Blocks | None] | None = None
        self._spec: Spec | None = None
        self._sort: tuple[int, bool] | None = None
        self._is_prepared = self._is_guarded = self._has_missed = False
        self._routers: dict[tuple[object, ...], moegen.Router] = {}
        self.forget()

    def forget(self) -> None:
        self._logits: torch.Tensor | None = None
        self._ids: torch.Tensor | None = None
        self._draw: Draw = None
        self._ahead: _Ahead | None = None

    def prepare(self, gate: moegen.Gate, device: torch.device) -> None:
        """For every row count, so that none first needs a kernel inside a capture, or for a request."""
        if self._is_prepared or self._foresight is None or self._spec is None or kernels.is_capturing(device):
            return
        self._is_prepared = True
        for guard in ("none", self._foresight.guard):
            for sort in {None, self._sort}:
                kernels.obstacle(device, _make, self._spec._replace(guard=guard), gate, sort)

    def run_ahead(self, gate: moegen.Gate, hidden: torch.Tensor, weights: torch.Tensor) -> torch.Tensor | None:
        """The gate's logits, or None if the router cannot run with it."""
        if self._foresight is None or self._spec is None:
            return None
        foresee, _, forced = self._foresight
        rows = hidden.shape[0]
        logits = hidden.new_empty((rows, weights.shape[0]), dtype=self._spec.logits_dtype)
        self._draw = None if forced is None else forced.draw()
        if (routing := foresee(logits, self._draw)) is None:
            return None
        blocks = None if self._blocks_for is None else self._blocks_for(rows)
        sort = None if blocks is None else blocks.kind
        if (router := self._routers.get((routing.key, gate, sort))) is None:
            self._note(routing.spec)
            if kernels.obstacle(hidden.device, _make, routing.spec, gate, sort) is not None:
                return None
            router = self._routers[routing.key, gate, sort] = kernels.kernel(_make, routing.spec, gate, sort)
        more = routing.arguments if blocks is None else routing.arguments | blocks.arguments
        workspace = kernels.workspace(router, hidden)
        try:
            outputs = router(hidden=hidden, gate_weights=weights, gate_logits=logits, workspace=workspace, **more)
        except moegen.InputError:  # the parts then run one by one, and the one at fault says why
            return None
        self._ahead = _Ahead(routing, blocks, outputs)
        return logits

    def note_logits(self, logits: torch.Tensor) -> None:
        """What the gate gave, whoever's code that was."""
        self._logits = logits

    def draw(self, forced: ForcedLayer | None) -> Draw:
        """A layer draws once a step, whether or not its router ran ahead."""
        return None if forced is None else self._draw or forced.draw()

    def take(self, logits: torch.Tensor, **tensors: torch.Tensor | None) -> Routed | None:
        """What ran ahead on `logits` and `tensors`, for a router that knows that the rest is as it foresaw."""
        if self._ahead is None or logits is not self._logits:
            return None
        routing, _, outputs = self._ahead
        for name, tensor in tensors.items():
            if routing.arguments.get(name) is not tensor:
                return None
        self.is_joined, self._ids, self._is_guarded = True, outputs[1], routing.is_guarded
        return routing, (outputs[0], outputs[1])

    def route(self, routing: Routing, foresight: Foresight | None) -> tuple[torch.Tensor, torch.Tensor]:
        """Weights and ids."""
        ahead, is_from_gate = self._ahead, routing.logits is self._logits
        if ahead is not None and is_from_gate and _is_same_call(ahead.routing, routing):
            self.is_joined = True
            weights, ids = ahead.outputs[:2]
        else:
            # A router that runs twice costs time, and counts its load twice.
            self._has_missed |= ahead is not None
            self._ahead = None
            weights, ids = routing.run()
        self._foresight = foresight if is_from_gate and not self._has_missed else None
        self._note(routing.spec)
        self._ids, self._is_guarded = ids, routing.is_guarded
        return weights, ids

    def _note(self, spec: Spec) -> None:
        self._is_prepared &= self._spec is not None and self._spec[1:] == spec[1:]
        self._spec = spec

    def disown_ids(self) -> None:
        """The engine may have written to them."""
        self._ids = None

    def has_no_gaps(self, ids: torch.Tensor) -> bool:
        """Whether `ids` are the router's, and it marks no row as padding."""
        return ids is self._ids and not self._is_guarded

    def take_sort(self, ids: torch.Tensor, blocks: Blocks, engine: EngineSort) -> Sorted | None:
        """The sort, if it ran ahead."""
        ahead = self._ahead
        if ahead is None or ahead.blocks is None or ids is not self._ids:
            return None
        if ahead.blocks[:-1] != blocks[:-1] or not _is_same(ahead.blocks.expert_map, blocks.expert_map):
            return None
        ours = Sorted.of(ahead.outputs)
        if check.is_on:
            check_sort(ours, ids, blocks, engine)
        return ours

    def expect_sort(self, ids: torch.Tensor, blocks: Blocks, blocks_for: Callable[[int], Blocks | None]) -> None:
        """The engine sorts `ids`. If those are the router's, `blocks_for(rows)` says how it will in later calls."""
        if ids is self._ids:
            self._is_prepared &= self._sort == blocks.kind
            self._blocks_for, self._sort = blocks_for, blocks.kind
