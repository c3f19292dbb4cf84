"""The behind suite: the time that a router adds to a cuBLAS gate. In a chain of routers alone, each hides the next
one's launch, which no model does.
"""

import argparse
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from bench.chains import Gate
from bench.harness import figures
from bench.harness.checks import Check, Trial
from bench.harness.command import run
from bench.harness.contender import Bind, Contender, Launch, chained
from bench.harness.figures import moegen_variant, peer, ratio, speedup
from bench.harness.inputs import Inputs
from bench.harness.report import mean_and_worst, overviews
from bench.harness.results import DEFAULTS, PDL_OFF, Results
from bench.harness.suite import Suite
from bench.models import HEADLINE_MODELS, MODELS, ModelCell
from bench.peers.gates import cublas
from bench.routing import Routing

NARROW_HIDDEN = 2048
DECODE_ROWS = (1, 16, 128)
# cuBLAS then leaves a few multiprocessors free, and blocks that start early can pile onto them.
BATCH_ROWS = (128, 256, 512, 768, 1024, 2048, 4096)
BATCH_MODELS = (MODELS["deepseek-v3"], MODELS["qwen3"])


@dataclass(frozen=True)
class Behind(ModelCell):
    # If not, the gate is as wide as the model's own.
    is_narrow: bool = False

    @property
    def group(self) -> str:
        return "decode" if self.is_narrow else "batches"

    @property
    def is_headline(self) -> bool:
        return self.is_narrow

    def make_inputs(self, cold_bytes: int) -> Inputs:
        inputs = Gate(self.rows, self.model).make_inputs(cold_bytes)
        return replace(inputs, fixed=inputs.fixed | self.draw_bias())

    def reference(self, inputs: Inputs) -> Check:
        check_logits = Gate(self.rows, self.model).reference(inputs)

        def check(trial: Trial) -> None:
            check_logits(trial)
            if "ids" in trial.outputs:
                given = replace(inputs, buffers=[trial.outputs["gate_logits"]])
                Routing(self.rows, self.model).reference(given)(trial)

        return check

    def baseline(self) -> Contender:
        return cublas()

    def ours(self) -> list[Contender]:
        return [behind_cublas(router) for router in Routing(self.rows, self.model).ours()]

    def peers(self) -> list[Contender]:
        return [behind_cublas(router) for router in Routing(self.rows, self.model).peers()]


def behind_cublas(router: Contender) -> Contender:
    on_logits = replace(router, bind=functools.partial(_bind_to_logits, router.bind))
    return replace(router, bind=chained(cublas(), "gate_logits", on_logits).bind)


@contextmanager
def _bind_to_logits(bind: Bind, cell: Behind, inputs: Inputs) -> Iterator[Launch]:
    tables = {name: tensor for name, tensor in inputs.fixed.items() if name != "hidden"}
    with bind(cell, replace(inputs, operand="logits", fixed=tables)) as launch:
        yield launch


def _cells(_options: argparse.Namespace) -> list[Behind]:
    narrowed = [replace(model, hidden=NARROW_HIDDEN, gate_dtype="bf16") for model in HEADLINE_MODELS]
    return [
        *(Behind(rows, model, is_narrow=True) for model in narrowed for rows in DECODE_ROWS),
        *(Behind(rows, model) for model in BATCH_MODELS for rows in BATCH_ROWS),
    ]


def _summarise(results: Results) -> list[str]:
    means = [
        mean_and_worst(f"Fastest peer / {name}, {group}", figure, cells)
        for group, cells in figures.by_group(results["cells"]).items()
        for name, figure in (
            ("ours", speedup),
            ("defaults", ratio(peer, moegen_variant(DEFAULTS))),
            ("PDL off", ratio(peer, moegen_variant(PDL_OFF))),
        )
    ]
    return ["Times are what a router adds to cuBLAS alone.", *overviews(results), "\n".join(filter(None, means))]


SUITE = Suite("behind", "Routers behind a GEMM", ("decode", "batches"), _cells, _summarise)

if __name__ == "__main__":
    raise SystemExit(run(SUITE))
