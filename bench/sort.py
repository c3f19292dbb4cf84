"""The sort suite: given ids, sorted by expert into either layout."""

import argparse
import functools
from dataclasses import dataclass
from typing import Literal

import moegen
from bench.harness.checks import Check
from bench.harness.command import run
from bench.harness.contender import Contender
from bench.harness.inputs import Inputs, cold_in_prefill, rotating_copies
from bench.harness.ours import WITHOUT_TABLES, variants_of
from bench.harness.report import overviews
from bench.harness.suite import Suite
from bench.models import LAYER_MODELS, ModelCell
from bench.peers.sorts import sort_peers
from bench.references.sorts import check_sort

Layout = Literal["blocks", "ragged"]

LAYOUTS: tuple[Layout, ...] = ("blocks", "ragged")
SORT_ROWS = (4, 16, 128, 1024, 4096, 16384)
# These show how our time grows, and are timed without peers.
LONG_ROWS = (65536, 262144)


def sort_numbers(cell: ModelCell, layout: Layout | None) -> dict[str, int]:
    return {"block_size": cell.block} if layout == "blocks" else {}


@dataclass(frozen=True)
class Sort(ModelCell):
    layout: Layout = "blocks"

    @property
    def group(self) -> str:
        return "sort" if self.layout == "blocks" else "ragged"

    def make_inputs(self, cold_bytes: int) -> Inputs:
        weights, ids = self.draw_logits().topk(self.model.top_k)
        fixed = {"weights": weights} if self.layout == "ragged" else {}
        return rotating_copies("ids", ids.int(), cold_in_prefill(self.rows, cold_bytes), fixed)

    def reference(self, inputs: Inputs) -> Check:
        return functools.partial(check_sort, self, self.layout, {"ids": inputs.buffers[-1], **inputs.fixed})

    def ours(self) -> list[Contender]:
        spec = {"experts": self.model.experts, "top_k": self.model.top_k, "sort": self.layout}
        return variants_of(moegen.Sorter, spec, WITHOUT_TABLES, **sort_numbers(self, self.layout))

    def peers(self) -> list[Contender]:
        return sort_peers(self) if self.layout == "blocks" and self.rows not in LONG_ROWS else []


def _cells(_options: argparse.Namespace) -> list[Sort]:
    row_counts = SORT_ROWS + LONG_ROWS
    return [Sort(rows, model, layout=layout) for layout in LAYOUTS for model in LAYER_MODELS for rows in row_counts]


SUITE = Suite("sort", "The sort", ("sort", "ragged"), _cells, overviews)

if __name__ == "__main__":
    raise SystemExit(run(SUITE))
