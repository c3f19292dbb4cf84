"""The suite of whole layers: moegen.MoE beside transformers' block, with the same weights and the same GEMMs."""

import argparse
import functools
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

import moegen
from bench.harness import figures
from bench.harness.checks import Check
from bench.harness.command import run
from bench.harness.contender import Contender, Launch
from bench.harness.inputs import Inputs, normal
from bench.harness.report import mean_and_worst, overviews, place
from bench.harness.results import MOEGEN, Results
from bench.harness.suite import Suite
from bench.models import LOGIT_DEVIATION, MODELS, ModelCell
from bench.peers.moe import layer_peers
from bench.references.moe import check_layer, clearest_rows, float64_layer

ROW_COUNTS = (1, 16, 128, 4096)
# Each model's experts' width, and that of its shared expert.
WIDTHS = {"deepseek-v3": (2048, 2048), "qwen3": (768, 0)}
GRAPH, EAGER = "graph", "eager"
CHECKED_ROWS = 4
CANDIDATE_ROWS = 256


@dataclass(frozen=True, kw_only=True)
class Layer(ModelCell):
    width: int
    shared_width: int = 0
    in_graph: bool = True

    # A layer can take milliseconds.
    launches = 8

    @property
    def group(self) -> str:
        return GRAPH if self.in_graph else EAGER

    def make_inputs(self, _cold_bytes: int) -> Inputs:
        """Each launch has other tokens, and so reads other experts than those that the one before left in the L2."""
        experts, hidden = self.model.experts, self.model.hidden
        shapes = {"up_weights": (experts, 2 * self.width, hidden), "down_weights": (experts, hidden, self.width)}
        fixed = {name: normal(shape, torch.bfloat16, shape[-1] ** -0.5) for name, shape in shapes.items()}
        if self.shared_width:
            fixed["shared_up_weights"] = normal((2 * self.shared_width, hidden), torch.bfloat16, hidden**-0.5)
            fixed["shared_down_weights"] = normal((hidden, self.shared_width), torch.bfloat16, self.shared_width**-0.5)
        fixed["gate_weights"] = normal((experts, hidden), torch.bfloat16, LOGIT_DEVIATION * hidden**-0.5)
        fixed |= self.draw_bias()
        buffers = [normal((1, self.rows, hidden), torch.bfloat16, 1) for _ in range(self.launches)]
        candidates = normal((CANDIDATE_ROWS, hidden), torch.bfloat16, 1)
        buffers[-1][0, :CHECKED_ROWS] = clearest_rows(self.model, fixed, candidates, min(self.rows, CHECKED_ROWS))
        return Inputs("hidden", buffers, needs_eviction=False, fixed=fixed)

    def reference(self, inputs: Inputs) -> Check:
        expected = float64_layer(self.model, inputs.fixed, inputs.buffers[-1][0, :CHECKED_ROWS])
        return functools.partial(check_layer, expected)

    def ours(self) -> list[Contender]:
        return [Contender(MOEGEN, "MoE", _moe, self.in_graph)]

    def peers(self) -> list[Contender]:
        return layer_peers(self.in_graph)

    def compiles_as(self) -> Hashable:
        """Only a few processes can hold a large layer at once."""
        return self.model


@contextmanager
def _moe(cell: Layer, inputs: Inputs) -> Iterator[Launch]:
    model = cell.model
    layer = moegen.MoE(
        model.spec(cell.dtype),
        hidden_size=model.hidden,
        width=cell.width,
        shared_width=cell.shared_width,
        device="meta",
    )
    layer.load_state_dict(inputs.fixed, assign=True)
    yield lambda hidden: {"output": layer(hidden)}


def _cells(_options: argparse.Namespace) -> list[Layer]:
    return [
        Layer(rows, MODELS[name], width=width, shared_width=shared_width, in_graph=in_graph)
        for in_graph in (True, False)
        for name, (width, shared_width) in WIDTHS.items()
        for rows in ROW_COUNTS
    ]


def _summarise(results: Results) -> list[str]:
    return [*overviews(results), mean_and_worst("transformers / ours", figures.speedup, results["cells"])]


def _missed_targets(results: Results) -> list[str]:
    compared = (cell for cell in results["cells"] if len(cell["timings"]) > 1)
    return [
        f"MoE is faster than transformers ({place(cell)})" for cell in compared if (figures.speedup(cell) or 0) <= 1
    ]


SUITE = Suite("moe", "A whole layer", (GRAPH, EAGER), _cells, _summarise, missed_targets=_missed_targets)

if __name__ == "__main__":
    raise SystemExit(run(SUITE))
