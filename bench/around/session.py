"""Checks and times contenders, in a process that holds the GPU."""

import math
from pathlib import Path

import torch

from bench import timing
from bench.around.contender import Contender
from bench.around.inputs import Inputs, make_inputs
from bench.around.reference import Check, check_for
from bench.around.workloads import Case
from bench.results import MOEGEN, Timing
from bench.session import DeviceSession, record

# No id, index or count is this, not even one that marks padding.
UNWRITTEN = -2


class Session(DeviceSession):
    def __init__(self, library: Path | None) -> None:
        super().__init__(library)
        self._loaded: tuple[Case, Inputs, Check] | None = None

    def measure(self, case: Case, contender: Contender) -> Timing:
        return record(contender.name, contender.variant, lambda: self._check_and_time(case, contender))

    def _check_and_time(self, case: Case, contender: Contender) -> list[float]:
        inputs, check = self._load(case)
        with contender.bind(case, inputs) as launch:
            # Compiling and loading must happen outside the capture, and tables may be read before a PDL wait.
            torch.cuda.synchronize()
            launch(inputs.buffers[-1])
            torch.cuda.synchronize()
            graph, outputs = timing.capture(launch, inputs.buffers)
            # Checking a replay also catches a launch that missed the captured stream.
            for output in outputs.values():
                output.fill_(math.nan if output.is_floating_point() else UNWRITTEN)
            graph.replay()
            check(outputs, contender.name == MOEGEN)
            return timing.time_replays(graph, self._l2_evictor if inputs.needs_eviction else None)

    def _load(self, case: Case) -> tuple[Inputs, Check]:
        if self._loaded is None or self._loaded[0] != case:
            self._loaded = None
            # The pools of dead graphs are freed only here.
            torch.cuda.empty_cache()
            inputs = make_inputs(case, self._l2_evictor.nbytes)
            self._loaded = case, inputs, check_for(case, inputs)
        return self._loaded[1:]
