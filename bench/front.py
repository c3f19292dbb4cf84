"""The front suite: from hidden states to routes, with or without the norm before and the sort after."""

import argparse
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import torch

import moegen
from bench.behind import behind_cublas
from bench.chains import GATED_TOLERANCE, SPEEDUPS, Chain
from bench.harness import figures
from bench.harness.checks import Check, Trial, require_close
from bench.harness.command import run
from bench.harness.contender import Bind, Contender, Launch, Tensors, chained
from bench.harness.figures import moegen_variant, ratio, speedup
from bench.harness.inputs import Inputs, normal
from bench.harness.ours import WITH_TABLES, variants_of
from bench.harness.report import mean_and_worst, number, overviews, table
from bench.harness.results import AFTER_CUBLAS, CONSTANT_TABLES, DEFAULTS, INVARIANT, MOEGEN, PDL_OFF, Results
from bench.harness.suite import Cell, Suite
from bench.models import F32_GATE_MODELS, LAYER_MODELS, ModelCell
from bench.peers.layer import NORM_EPSILON, norm_peers
from bench.peers.pdl import AS_BUILT
from bench.references.layer import BF16_ROUNDING, rms_norm
from bench.references.routes import Reference, routes_of
from bench.references.sorts import check_sort
from bench.sort import sort_numbers

DECODE_ROWS = (1, 4, 16)
# The row counts of each mean of gate+route.
ROW_RANGES = {"": DECODE_ROWS, ": tens": (32, 64), ": hundreds": (128, 256, 512), ": thousands": (1024, 4096, 16384)}
F32_ROWS = (1, 16, 128, 4096)
NORM_TENSORS = ("residual", "norm_weights")
GROUPS = (
    *(f"gate+route{name}" for name in ROW_RANGES),
    "gate+route: f32",
    "gate+route+sort",
    "norm+gate+route+sort",
    "folded norm+gate+route+sort",
    "gate+route: behind a plain kernel",
    "gate+route+sort: behind a plain kernel",
    "folded norm+gate+route+sort: behind a plain kernel",
)
COMPARISONS = {
    "cuBLAS and our router / ours": ratio(
        figures.best_time(lambda timing: timing["variant"].startswith(AFTER_CUBLAS)), figures.ours
    ),
    "batch_invariant / ours": ratio(moegen_variant(INVARIANT), figures.ours),
}


@dataclass(frozen=True)
class Gated(Chain):
    has_gate: bool = True

    @property
    def group(self) -> str:
        if self.layout:
            return super().group
        if self.model.gate_dtype == "f32":
            return "gate+route: f32"
        return "gate+route" + next((name for name, rows in ROW_RANGES.items() if self.rows in rows), "")

    @property
    def is_headline(self) -> bool:
        return True

    def ours(self) -> list[Contender]:
        if self.layout:
            return super().ours()
        routers = variants_of(moegen.Router, self.model.spec(self.dtype), (CONSTANT_TABLES, PDL_OFF))
        after_cublas = (
            replace(behind_cublas(router), variant=f"{AFTER_CUBLAS}, {router.variant}") for router in routers
        )
        return [*variants_of(moegen.Router, self.spec(), (*WITH_TABLES, INVARIANT)), *after_cublas]


@dataclass(frozen=True)
class NormInPlace(ModelCell):
    """The head of the peers' chains. It leaves its result in `hidden`, where their gates read it."""

    @property
    def group(self) -> str:
        return "norm"

    def make_inputs(self, cold_bytes: int) -> Inputs:
        return Normed(self.rows, self.model).make_inputs(cold_bytes=0)

    def reference(self, inputs: Inputs) -> Check:
        def check(_trial: Trial) -> None:
            squares = (inputs.fixed["hidden"].double() / inputs.fixed["norm_weights"]).square().mean(-1)
            require_close("the mean square", squares, torch.ones_like(squares), relative=4 * BF16_ROUNDING, absolute=0)

        return check

    def ours(self) -> list[Contender]:
        return []

    def peers(self) -> list[Contender]:
        return [replace(norm, bind=functools.partial(_bind_to_hidden, norm.bind)) for norm in norm_peers()]


@contextmanager
def _bind_to_hidden(bind: Bind, cell: Cell, inputs: Inputs) -> Iterator[Launch]:
    with bind(cell, inputs) as norm:

        def launch(_gate_weights: torch.Tensor) -> Tensors:
            norm(inputs.fixed["hidden"])
            return {}

        yield launch


@dataclass(frozen=True)
class Normed(ModelCell):
    folds: bool = False

    @property
    def group(self) -> str:
        return f"{'folded ' if self.folds else ''}norm+gate+route+sort"

    @property
    def is_headline(self) -> bool:
        return True

    def make_inputs(self, cold_bytes: int) -> Inputs:
        inputs = self._rest.make_inputs(cold_bytes)
        size = self.model.hidden
        # Weights near 1 keep a row that is normed in place, again and again, from growing lopsided.
        tensors = normal((self.rows, size), torch.bfloat16, 1.0), 1 + normal((size,), torch.bfloat16, 0.01)
        return replace(inputs, fixed=inputs.fixed | dict(zip(NORM_TENSORS, tensors, strict=True)))

    def reference(self, inputs: Inputs) -> Check:
        return lambda trial: self._check_ours(inputs, trial) if trial.is_ours else self._rest.reference(inputs)(trial)

    def _check_ours(self, inputs: Inputs, trial: Trial) -> None:
        gains = inputs.fixed["norm_weights"]
        sums = inputs.fixed["hidden"].double() + inputs.fixed["residual"]
        require_close("new_residual", trial.outputs["new_residual"], sums, relative=BF16_ROUNDING, absolute=0)
        normed = rms_norm(sums, gains, NORM_EPSILON)
        require_close("normed", trial.outputs["normed"], normed, relative=2.1 * BF16_ROUNDING, absolute=0)
        operand = trial.outputs["normed"].double()
        if self.folds:
            operand = (sums.bfloat16() * gains).double() * (sums.square().mean(-1, keepdim=True) + NORM_EPSILON).rsqrt()
        router = Reference(self.model, operand @ inputs.buffers[-1].double().T, inputs.fixed.get("bias"))
        router.check(routes_of(trial), GATED_TOLERANCE)
        check_sort(self, "blocks", trial.outputs, trial)

    def ours(self) -> list[Contender]:
        norm = {"norm": "vllm", "norm_epsilon": NORM_EPSILON, "add_residual": True, "fold_norm": self.folds}
        return variants_of(moegen.Router, self._rest.spec() | norm, WITH_TABLES, **sort_numbers(self, "blocks"))

    def split(self) -> tuple[Cell, str | None, Cell]:
        return NormInPlace(self.rows, self.model), None, self._rest

    @property
    def _rest(self) -> Gated:
        return Gated(self.rows, self.model, layout="blocks")


@dataclass(frozen=True)
class BehindPlainKernel(Cell):
    """What a cell adds to a kernel that does not trigger PDL, and so leaves no time to load the weights ahead."""

    cell: Gated | Normed

    @property
    def group(self) -> str:
        return f"{self.cell.group}: behind a plain kernel"

    @property
    def label(self) -> str:
        return self.cell.label

    def make_inputs(self, cold_bytes: int) -> Inputs:
        return self.cell.make_inputs(cold_bytes)

    def reference(self, inputs: Inputs) -> Check:
        check = self.cell.reference(inputs)
        return lambda trial: check(trial) if trial.outputs else None

    def baseline(self) -> Contender:
        return Contender("a plain kernel", AS_BUILT, _plain_kernel)

    def ours(self) -> list[Contender]:
        chosen = (one for one in self.cell.ours() if one.variant in (CONSTANT_TABLES, DEFAULTS, PDL_OFF))
        return [replace(self.wrapped(one), name=MOEGEN, variant=one.variant) for one in chosen]

    def inner(self) -> Cell:
        return self.cell

    def wrapped(self, contender: Contender) -> Contender:
        return chained(
            self.baseline(), None, replace(contender, bind=functools.partial(_bind_to_inner, contender.bind))
        )


@contextmanager
def _bind_to_inner(bind: Bind, cell: BehindPlainKernel, inputs: Inputs) -> Iterator[Launch]:
    with bind(cell.cell, inputs) as launch:
        yield launch


@contextmanager
def _plain_kernel(_cell: Cell, _inputs: Inputs) -> Iterator[Launch]:
    scratch = normal((1 << 18,), torch.float32, 1.0)

    def launch(_gate_weights: torch.Tensor) -> Tensors:
        scratch.neg_()
        return {}

    yield launch


def _cells(_options: argparse.Namespace) -> list[Cell]:
    decode = [(rows, model) for model in LAYER_MODELS for rows in DECODE_ROWS]
    routed = [Gated(rows, model) for counts in ROW_RANGES.values() for model in LAYER_MODELS for rows in counts]
    whole: list[Gated | Normed] = [Gated(*shape, layout="blocks") for shape in decode]
    folded = [Normed(*shape, folds=True) for shape in decode]
    return [
        *routed,
        *(Gated(rows, model) for model in F32_GATE_MODELS for rows in F32_ROWS),
        *whole,
        *(Normed(*shape) for shape in decode),
        *folded,
        *(BehindPlainKernel(cell.rows, cell) for cell in (*routed[: len(decode)], *whole, *folded)),
    ]


def _summarise(results: Results) -> list[str]:
    columns = SPEEDUPS | COMPARISONS
    lines = [
        [group, *(number(figures.geometric_mean(figure, cells)) for figure in columns.values())]
        for group, cells in figures.by_group(results["cells"]).items()
    ]
    worst = (
        mean_and_worst(name, figure, figures.headline_cells(results))
        for name, figure in {"peer / ours": speedup, **COMPARISONS}.items()
    )
    return [*overviews(results), table(["geometric mean", *columns], lines), "\n".join(filter(None, worst))]


SUITE = Suite("front", "The front of a layer", GROUPS, _cells, _summarise)

if __name__ == "__main__":
    raise SystemExit(run(SUITE))
