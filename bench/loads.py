"""The cells of the features suite that time what it costs to record a load, and to force one."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import torch

import moegen
from bench.chains import GATED_TOLERANCE, Chain, logits_of
from bench.harness import figures
from bench.harness.checks import Check, Trial, require_equal
from bench.harness.contender import Contender, Tensors
from bench.harness.inputs import Inputs, on_device
from bench.harness.ours import variants_of
from bench.harness.report import number, table
from bench.harness.results import CONSTANT_TABLES, CellResult
from bench.harness.suite import Cell
from bench.models import MODELS
from bench.references.routes import MOEGEN_TOLERANCE, Reference, routes_of
from bench.references.sorts import check_sort
from bench.sort import sort_numbers

GROUP = "loads"
ROW_COUNTS = (1, 16, 128)
SOURCE = "lognormal:0.8"
GOLDEN_RATIO = 2654435769
# Whether it records, and the load in force if it has a deck. The plugins run the last two.
WORK: dict[str, tuple[bool, str | None]] = {
    "plain": (False, None),
    "recording": (True, None),
    "real mode": (False, "real"),
    "dealing": (False, SOURCE),
    "real mode and recording": (True, "real"),
    "dealing and recording": (True, SOURCE),
}


@dataclass(frozen=True)
class Loaded(Chain):
    work: str = "plain"

    @property
    def group(self) -> str:
        return GROUP

    @property
    def label(self) -> str:
        return f"{self.model.name}, {self.dtype}, {'gate and sort' if self.has_gate else 'alone'}: {self.work}"

    def spec(self) -> dict[str, object]:
        records, source = WORK[self.work]
        return super().spec() | {"count_logical": records, "deck": bool(source), "advance_next": bool(source)}

    def make_inputs(self, cold_bytes: int) -> Inputs:
        inputs, (records, source) = super().make_inputs(cold_bytes), WORK[self.work]
        tensors: Tensors = {"logical_load": on_device([0] * self.model.experts, torch.int64)} if records else {}
        if source is not None:
            fields: dict[str, Any] = self.spec()
            distributions = moegen.Distributions(moegen.Router(**fields), device=inputs.buffers[0].device)
            distributions.set(source)
            tensors |= distributions.bind(0) | {"next_turn": on_device([0], torch.int64)}
        return replace(inputs, fixed=inputs.fixed | tensors)

    def reference(self, inputs: Inputs) -> Check:
        records, source = WORK[self.work]
        check_routes = self._check_of_deal(inputs) if source == SOURCE else super().reference(inputs)

        def check(trial: Trial) -> None:
            check_routes(trial)
            if records:
                # One launch, since a replay adds up the load of every buffer.
                load = inputs.fixed["logical_load"].zero_()
                trial.launch()
                require_equal("load", load, trial.outputs["ids"].flatten().long().bincount(minlength=len(load)))

        return check

    def _check_of_deal(self, inputs: Inputs) -> Check:
        scores = Reference(self.model, logits_of(self, inputs), inputs.fixed.get("bias"))
        deck = inputs.fixed["deck"]
        cut = int(inputs.fixed["deck_turn"]) * GOLDEN_RATIO % 2**32 * len(deck) >> 32

        def check(trial: Trial) -> None:
            require_equal("ids", trial.outputs["ids"], deck.roll(-cut, 0)[: self.rows])
            scores.check_weights(routes_of(trial), GATED_TOLERANCE if self.has_gate else MOEGEN_TOLERANCE)
            if self.layout:
                check_sort(self, self.layout, trial.outputs, trial)

        return check

    def ours(self) -> list[Contender]:
        return variants_of(moegen.Router, self.spec(), (CONSTANT_TABLES,), **sort_numbers(self, self.layout))

    def split(self) -> tuple[Cell, str | None, Cell] | None:
        return None

    def compiles_as(self) -> Hashable:
        return self.label


def cells() -> list[Loaded]:
    """A router alone reads the logits that the model has in an engine."""
    return [
        Loaded(
            rows,
            MODELS[name],
            "f32" if is_fused else dtype,
            has_gate=is_fused,
            layout="blocks" if is_fused else None,
            work=work,
        )
        for name, dtype in (("qwen3", "bf16"), ("deepseek-v3", "f32"))
        for is_fused in (False, True)
        for rows in ROW_COUNTS
        for work in WORK
    ]


def summary(results: list[CellResult]) -> list[str]:
    times: dict[tuple[str, int], dict[str, float | None]] = {}
    for cell in results:
        router, _, work = cell["label"].partition(": ")
        times.setdefault((router, cell["rows"]), {})[work] = figures.ours(cell)
    lines = []
    for (router, rows), of_work in times.items():
        plain, *others = (of_work.get(work) for work in WORK)
        added = ("-" if plain is None or time is None else f"{time - plain:+.2f}" for time in others)
        lines.append([router, str(rows), number(plain), *added])
    return ["The µs that a load adds to a plain router.", table(["router", "rows", *WORK], lines)] if lines else []
