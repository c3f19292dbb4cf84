"""Times a case's contenders, and finds the fastest chain of peers' kernels."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import torch

from bench.around.contender import Contender, chained
from bench.around.inputs import make_inputs
from bench.around.ours import moegen_contenders
from bench.around.peers import peer_contenders
from bench.around.session import Session
from bench.around.workloads import Activation, Case, Chain
from bench.results import MOEGEN, Timing
from bench.warmup import Task
from bench.worker import CrashGuard, Worker

# The fastest kernel alone is not always the fastest in a chain, since PDL overlaps it with its neighbours.
FINALISTS = 3

Entry = tuple[Contender, Timing]


class Runner:
    def __init__(self, worker: Worker, library: Path | None, with_peers: bool) -> None:
        self._worker = worker
        self._library = library
        self._with_peers = with_peers
        self._guard = CrashGuard()
        # Includes the parts from which chains were built.
        self.peer_entries: dict[Case, list[Entry]] = {}

    def warmup_tasks(self, cases: Iterable[Case]) -> list[Task]:
        """A launch of everything that compiles on first use."""
        contenders = {
            (part, contender.name, contender.variant): contender
            for case in cases
            for part, contender in self._single_contenders(case)
        }
        # Neighbouring tasks run at the same time, so those that need the same kernel are kept apart.
        ordered = sorted(contenders.items(), key=lambda item: item[0][0].rows)
        return [functools.partial(_launch_once, part, contender) for (part, _, _), contender in ordered]

    def run(self, case: Case) -> list[Timing]:
        peers = [timing for _, timing in self._time_peers(case)] if self._wants_peers(case) else []
        return [self._measure(case, contender) for contender in self._ours(case)] + peers

    def _ours(self, case: Case) -> list[Contender]:
        return [] if self._library is None else moegen_contenders(case, self._library)

    def _wants_peers(self, case: Case) -> bool:
        return self._with_peers and (isinstance(case, Activation) or case.has_peers)

    def _single_contenders(self, case: Case) -> Iterator[tuple[Case, Contender]]:
        yield from ((case, contender) for contender in self._ours(case))
        if isinstance(case, Chain) and self._wants_peers(case):
            parts = (replace(case, stages=(stage,)) for stage in case.stages)
            yield from ((part, contender) for part in parts for contender in peer_contenders(part))

    def _time_peers(self, case: Case) -> list[Entry]:
        if case not in self.peer_entries:
            if isinstance(case, Chain) and len(case.stages) > 1:
                heads = self._finalists(replace(case, stages=case.stages[:-1]))
                tails = self._finalists(replace(case, stages=case.stages[-1:]))
                contenders = [chained(head, tail) for head in heads for tail in tails]
            else:
                contenders = peer_contenders(case)
            self.peer_entries[case] = [(contender, self._measure(case, contender)) for contender in contenders]
        return self.peer_entries[case]

    def _finalists(self, case: Chain) -> list[Contender]:
        timed = (entry for entry in self._time_peers(case) if "median_us" in entry[1])
        return [contender for contender, _ in sorted(timed, key=lambda entry: entry[1]["median_us"])[:FINALISTS]]

    def _measure(self, case: Case, contender: Contender) -> Timing:
        # All of our kernels go by one name, and one that crashes says nothing about the others.
        kernel = (case.stages, case.layout) if isinstance(case, Chain) else case.formula
        identity = (contender.name, kernel, case.label) if contender.name == MOEGEN else (contender.name,)
        return self._guard.measure(
            contender.name, contender.variant, identity, lambda: self._worker.call(Session.measure, case, contender)
        )


def _launch_once(case: Case, contender: Contender) -> None:
    inputs = make_inputs(case, cold_bytes=0)
    with contender.bind(case, inputs) as launch:
        launch(inputs.buffers[0])
        torch.cuda.synchronize()
