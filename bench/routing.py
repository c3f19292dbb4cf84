"""The routing suite: each model's router, from logits to weights and ids."""

import argparse
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import moegen
from bench.harness import figures
from bench.harness.checks import Check, Trial
from bench.harness.command import run
from bench.harness.command_line import names_from
from bench.harness.contender import Contender
from bench.harness.figures import floor, moegen_variant, ours, peer, ratio, speedup
from bench.harness.inputs import PREFILL_ROWS, TORCH_DTYPES, Inputs, cold_in_prefill, rotation
from bench.harness.ours import WITH_TABLES, variants_of
from bench.harness.report import mean_and_worst, number, overviews, table
from bench.harness.results import CONSTANT_TABLES, DEFAULTS, HEURISTIC, MOEGEN, PDL_OFF, CellResult, Results
from bench.harness.suite import Suite
from bench.models import HEADLINE_MODELS, MODELS, ModelCell
from bench.peers.routers import router_peers
from bench.references.routes import MOEGEN_TOLERANCE, PEER_TOLERANCES, Reference, routes_of

DTYPES = ("f32", "bf16")
ROW_COUNTS = (1, 16, 128, 1024, 4096, 16384, 65536)
HEADLINE_CELL_COUNT = len(HEADLINE_MODELS) * len(DTYPES) * len(ROW_COUNTS)
# The ends of the ranges that share a schedule, and so the farthest from the row counts that were tuned.
BETWEEN_ROW_COUNTS = (4, 48, 64, 384, 400, 2048, 2064, 8192, 8208, 32768)
ROUNDED_ROW_COUNTS = (16, 128, 1024, 4096, 16384)
TIES_MODELS = ("qwen3", "deepseek-v3")
TIES_ROW_COUNTS = (1, 128, 1024, 16384)

OVER_FLOOR = ratio(ours, floor)
HEURISTIC_OVER_TUNED = ratio(moegen_variant(HEURISTIC), moegen_variant(CONSTANT_TABLES))
MEANS = {
    "**fastest peer / ours**": speedup,
    "fastest peer / defaults": ratio(peer, moegen_variant(DEFAULTS)),
    "fastest peer / PDL off": ratio(peer, moegen_variant(PDL_OFF)),
    "fastest peer / floor": ratio(peer, floor),
    "ours / floor": OVER_FLOOR,
    "heuristic / tuned": HEURISTIC_OVER_TUNED,
}


@dataclass(frozen=True)
class Routing(ModelCell):
    # Rounded logits are f32 ones that came from a bf16 gate.
    logits: Literal["normal", "rounded", "ties"] = "normal"

    @property
    def group(self) -> str:
        if self.logits != "normal":
            return self.logits
        if self.model not in HEADLINE_MODELS:
            return "awkward"
        return "route" if self.rows in ROW_COUNTS else "between"

    @property
    def label(self) -> str:
        return f"{self.model.name}, {self.dtype}"

    @property
    def is_headline(self) -> bool:
        return self.group == "route"

    def make_inputs(self, cold_bytes: int) -> Inputs:
        size = self.rows * self.model.experts * TORCH_DTYPES[self.dtype].itemsize
        count, needs_eviction = rotation(size, cold_in_prefill(self.rows, cold_bytes))
        fixed = self.draw_bias()
        buffers = [self.draw_logits() for _ in range(count)]
        if self.logits == "rounded":
            buffers = [buffer.bfloat16().float() for buffer in buffers]
        if self.logits == "ties":
            for tensor in (*buffers, *fixed.values()):
                tensor.zero_()
        return Inputs("logits", buffers, needs_eviction, fixed)

    def reference(self, inputs: Inputs) -> Check:
        expected = Reference(self.model, inputs.buffers[-1], inputs.fixed.get("bias"))

        def check(trial: Trial) -> None:
            expected.check(routes_of(trial), MOEGEN_TOLERANCE if trial.is_ours else PEER_TOLERANCES[self.dtype])

        return check

    def ours(self) -> list[Contender]:
        return variants_of(moegen.Router, self.model.spec(self.dtype), (*WITH_TABLES, HEURISTIC))

    def peers(self) -> list[Contender]:
        return router_peers(self.model)

    def floor_spec(self) -> Mapping[str, object] | None:
        return self.model.spec(self.dtype) if self.group in ("route", "awkward") else None

    def compiles_as(self) -> Hashable:
        # Triton specialises only on whether the row count is 1 or a multiple of 16.
        return self.model, self.dtype, self.rows == 1, self.rows % 16 == 0


def _add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--models", type=names_from(MODELS), default=",".join(MODELS), help="models and shapes")
    parser.add_argument("--dtypes", type=names_from(DTYPES), default=",".join(DTYPES), help="types of the logits")


def _cells(options: argparse.Namespace) -> list[Routing]:
    """Headline cells come first, so a run that is cut short loses only the extras."""
    row_counts = options.rows or ROW_COUNTS
    cells = [Routing(n, MODELS[name], dtype) for name in options.models for dtype in options.dtypes for n in row_counts]
    wide = [cell for cell in cells if cell.is_headline and cell.dtype == "f32"]
    rounded = [cell for cell in wide if cell.model.score == "softmax" and cell.rows in ROUNDED_ROW_COUNTS]
    tied = [cell for cell in cells if cell.model.name in TIES_MODELS and cell.rows in TIES_ROW_COUNTS]
    cells += [replace(cell, logits="rounded") for cell in rounded] + [replace(cell, logits="ties") for cell in tied]
    if options.rows is None:
        cells += [Routing(n, model) for model in dict.fromkeys(cell.model for cell in wide) for n in BETWEEN_ROW_COUNTS]
    return sorted(cells, key=lambda cell: not cell.is_headline)


def _means_table(cells: Sequence[CellResult]) -> str:
    bands = {
        "decode": [cell for cell in cells if cell["rows"] < PREFILL_ROWS],
        "prefill": [cell for cell in cells if cell["rows"] >= PREFILL_ROWS],
    }
    for cell in cells:
        bands.setdefault(str(cell["rows"]), []).append(cell)
    peers = sorted({timing["name"] for cell in cells for timing in cell["timings"]} - {MOEGEN})
    means = MEANS | {f"{name} / ours": ratio(figures.named_peer(name), ours) for name in peers}
    lines = (
        [label, *(number(figures.geometric_mean(figure, band)) for band in bands.values())]
        for label, figure in means.items()
    )
    return table(["geometric mean, by rows", *bands], lines)


def _summarise(results: Results) -> list[str]:
    cells, groups = figures.headline_cells(results), figures.by_group(results["cells"])
    largest = [cell for cell in cells if cell["details"]["dtype"] == "f32" and cell["rows"] == ROW_COUNTS[-1]]
    extremes = (
        mean_and_worst("Fastest peer / ours", speedup, cells),
        mean_and_worst(f"Ours / floor, f32 at {ROW_COUNTS[-1]} rows", OVER_FLOOR, largest, higher_is_better=False),
        mean_and_worst("Heuristic / tuned", HEURISTIC_OVER_TUNED, cells, higher_is_better=False),
        mean_and_worst("Fastest peer / ours, awkward shapes", speedup, groups.get("awkward", [])),
        mean_and_worst("Fastest peer / ours, between the tuned row counts", speedup, groups.get("between", [])),
        mean_and_worst("Fastest peer / ours, rounded logits", speedup, groups.get("rounded", [])),
        mean_and_worst("Fastest peer / ours, all logits tied", speedup, groups.get("ties", [])),
    )
    scope = (
        f"The means cover {len(figures.ranked(speedup, cells))} cells, of {HEADLINE_CELL_COUNT} in a full run; a "
        f"single peer's cover those it supports. Decode is below {PREFILL_ROWS} rows, and prefill from there on. Ours "
        "is the better of `constant_tables` with PDL on and off."
    )
    return [*overviews(results), scope, _means_table(cells) if cells else "", "\n".join(filter(None, extremes))]


def _write_plot(results: Results, path: Path) -> None:
    # Imported late, so that a run does without matplotlib.
    from bench.plot import write_plot

    write_plot(results, path)


SUITE = Suite(
    "routing",
    "Routing",
    ("route", "awkward", "between", "rounded", "ties"),
    _cells,
    _summarise,
    add_options=_add_options,
    write_plot=_write_plot,
    file_stem="results",
    has_floor=True,
)

if __name__ == "__main__":
    raise SystemExit(run(SUITE))
