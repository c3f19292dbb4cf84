"""Times a cell's contenders, and finds the fastest chain of peers' kernels."""

import functools
from collections.abc import Hashable, Iterator, Sequence

import torch

from bench.harness.contender import Contender, chained
from bench.harness.results import MOEGEN, CellResult, Timing
from bench.harness.session import Session
from bench.harness.suite import Cell
from bench.harness.warmup import Task
from bench.harness.worker import CrashGuard, Worker

# The fastest kernel alone is not always the fastest in a chain, since PDL overlaps it with its neighbours.
FINALISTS = 3

Entry = tuple[Contender, Timing]


class Runner:
    def __init__(self, worker: Worker, with_ours: bool, with_peers: bool) -> None:
        self._worker = worker
        self._with_ours = with_ours
        self._with_peers = with_peers
        self._guard = CrashGuard()
        # Includes the parts from which chains were built.
        self._peer_entries: dict[Cell, list[Entry]] = {}

    def warmup_tasks(self, cells: Sequence[Cell]) -> list[Task]:
        """A launch of everything that compiles on first use."""
        tasks: dict[Hashable, Task] = {}
        # Neighbouring tasks run at the same time, so those that need the same kernel are kept apart.
        for cell in sorted(cells, key=lambda cell: cell.rows):
            for part, contender in self._single_contenders(cell):
                key = part.compiles_as(), contender.name, contender.variant
                tasks.setdefault(key, functools.partial(_launch_once, part, contender))
        return list(tasks.values())

    def run(self, cell: Cell) -> CellResult:
        if (baseline := cell.baseline()) is None:
            return self._compare(cell)
        alone = self._measure(cell, baseline)
        if "error" in alone:
            return _result(cell, [alone])
        return self._compare(cell) | {"baseline_us": alone["median_us"]}

    def _compare(self, cell: Cell) -> CellResult:
        peers = [timing for _, timing in self._time_peers(cell)] if self._with_peers else []
        ours = [self._measure(cell, contender) for contender in cell.ours()] if self._with_ours else []
        return _result(cell, ours + peers)

    def parts(self, cells: Sequence[Cell]) -> list[CellResult]:
        """What has been timed besides `cells`."""
        return [
            _result(part, [timing for _, timing in entries])
            for part, entries in self._peer_entries.items()
            if part not in cells
        ]

    def _single_contenders(self, cell: Cell) -> Iterator[tuple[Cell, Contender]]:
        if self._with_ours:
            yield from ((cell, contender) for contender in cell.ours())
        if self._with_peers:
            yield from ((part, contender) for part in _with_parts(cell) for contender in part.peers())

    def _time_peers(self, cell: Cell) -> list[Entry]:
        if cell not in self._peer_entries:
            contenders = list(cell.peers())
            if split := cell.split():
                head, link, tail = split
                heads, tails = self._finalists(head), self._finalists(tail)
                contenders += [chained(first, link, second) for first in heads for second in tails]
            if inner := cell.inner():
                contenders += [cell.wrapped(contender) for contender in self._finalists(inner)]
            self._peer_entries[cell] = [(contender, self._measure(cell, contender)) for contender in contenders]
        return self._peer_entries[cell]

    def _finalists(self, cell: Cell) -> list[Contender]:
        timed = (entry for entry in self._time_peers(cell) if "median_us" in entry[1])
        return [contender for contender, _ in sorted(timed, key=lambda entry: entry[1]["median_us"])[:FINALISTS]]

    def _measure(self, cell: Cell, contender: Contender) -> Timing:
        # All of our kernels go by one name, and one that crashes says nothing about the others.
        identity = (cell.group, cell.label) if contender.name == MOEGEN else (contender.name, contender.variant)
        return self._guard.measure(
            contender.name, contender.variant, identity, lambda: self._worker.call(Session.measure, cell, contender)
        )


def _with_parts(cell: Cell) -> list[Cell]:
    split = cell.split()
    return [cell] if split is None else [cell, *_with_parts(split[0]), *_with_parts(split[2])]


def _result(cell: Cell, timings: list[Timing]) -> CellResult:
    return {
        "group": cell.group,
        "label": cell.label,
        "rows": cell.rows,
        "headline": cell.is_headline,
        "details": cell.details(),
        "timings": timings,
    }


def _launch_once(cell: Cell, contender: Contender) -> None:
    inputs = cell.seeded_inputs(cold_bytes=0)
    with contender.bind(cell, inputs) as launch:
        torch.cuda.synchronize()
        launch(inputs.buffers[0])
        torch.cuda.synchronize()
