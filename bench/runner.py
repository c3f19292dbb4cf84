"""Turns sweeps into results."""

from pathlib import Path

from bench.contender import Contender
from bench.floor import FloorError, measure_floors
from bench.results import CellResult, Timing
from bench.session import Session, contenders_for
from bench.worker import CrashGuard, Worker
from bench.workloads import Cell, Sweep


class Runner:
    def __init__(self, worker: Worker, library: Path, tool: Path, timeout_s: float) -> None:
        self._worker = worker
        self._library = library
        self._tool = tool
        self._timeout_s = timeout_s
        self._guard = CrashGuard()

    def run(self, sweep: Sweep) -> list[CellResult]:
        contenders = contenders_for(sweep.model, self._library)
        cells: list[CellResult] = [
            {
                "model": cell.model.name,
                "experts": cell.model.experts,
                "top_k": cell.model.top_k,
                "dtype": cell.dtype,
                "rows": cell.rows,
                "logits": cell.logits,
                "headline": sweep.is_headline,
                "timings": [self._measure(cell, index, contender) for index, contender in enumerate(contenders)],
            }
            for cell in sweep.cells()
        ]
        if sweep.logits == "normal":
            self._add_floors(sweep, cells)
        return cells

    def _measure(self, cell: Cell, index: int, contender: Contender) -> Timing:
        identity = (contender.name, contender.variant)
        return self._guard.measure(
            contender.name, contender.variant, identity, lambda: self._worker.call(Session.measure, cell, index)
        )

    def _add_floors(self, sweep: Sweep, cells: list[CellResult]) -> None:
        try:
            floors = measure_floors(self._tool, sweep, self._timeout_s)
        except FloorError as error:
            for cell in cells:
                cell["floor_error"] = str(error)
        else:
            for cell in cells:
                cell["floor_us"] = floors[cell["rows"]]
