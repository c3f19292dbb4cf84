"""The chains suite: the gate alone, and the router with the sort. Ours is one call for a chain."""

import argparse
import math
from dataclasses import dataclass, replace

import torch

import moegen
from bench.harness import figures
from bench.harness.checks import Check, Trial, require_close
from bench.harness.command import run
from bench.harness.contender import Contender
from bench.harness.figures import moegen_variant, peer, ratio, speedup
from bench.harness.inputs import TORCH_DTYPES, Inputs, cold_in_prefill, normal, rotating_copies
from bench.harness.ours import WITH_TABLES, variants_of
from bench.harness.report import mean_and_worst, overviews
from bench.harness.results import DEFAULTS, PDL_OFF, Results
from bench.harness.suite import Cell, Suite
from bench.models import F32_GATE_MODELS, LAYER_MODELS, LOGIT_DEVIATION, ModelCell
from bench.peers.gates import gate_peers
from bench.peers.sorts import triton_kernels_routing
from bench.references.routes import MOEGEN_TOLERANCE, PEER_TOLERANCES, Reference, Tolerance, routes_of
from bench.references.sorts import check_sort, with_implied_routes
from bench.routing import Routing
from bench.sort import SORT_ROWS, Layout, Sort, sort_numbers

GATE_ROWS = (1, 4, 16, 32, 64)
SPEEDUPS = {
    "peer / ours": speedup,
    "peer / defaults": ratio(peer, moegen_variant(DEFAULTS)),
    "peer / PDL off": ratio(peer, moegen_variant(PDL_OFF)),
}

# Absolute. The one for f32 weights is too tight for a product that rounds them to TF32.
LOGIT_TOLERANCES = {"bf16": 5e-4, "f32": 1e-4}
# The error of f32 sums in the logits carries over to the keys and the weights.
GATED_TOLERANCE = Tolerance(key=5e-4, weight=1e-3)


@dataclass(frozen=True)
class Gate(ModelCell):
    @property
    def group(self) -> str:
        return "gate"

    @property
    def fields(self) -> dict[str, object]:
        return {"hidden_size": self.model.hidden, "gate_dtype": self.model.gate_dtype}

    def make_inputs(self, cold_bytes: int) -> Inputs:
        model = self.model
        hidden = normal((self.rows, model.hidden), torch.bfloat16, 1.0)
        deviation = LOGIT_DEVIATION / math.sqrt(model.hidden)
        weights = normal((model.experts, model.hidden), TORCH_DTYPES[model.gate_dtype], deviation)
        # In a model, a layer's gate weights are always cold.
        return rotating_copies("gate_weights", weights, cold_bytes, {"hidden": hidden})

    def reference(self, inputs: Inputs) -> Check:
        logits = _projected(inputs)
        return lambda trial: _check_logits(self, logits, trial)

    def ours(self) -> list[Contender]:
        spec = {"experts": self.model.experts, "logits_dtype": self.dtype, **self.fields}
        return variants_of(moegen.Gate, spec, WITH_TABLES)

    def peers(self) -> list[Contender]:
        return gate_peers(self)


@dataclass(frozen=True)
class Chain(ModelCell):
    has_gate: bool = False
    layout: Layout | None = None

    @property
    def group(self) -> str:
        sort = {None: "", "blocks": "+sort", "ragged": "+ragged"}[self.layout]
        return f"{'gate+' if self.has_gate else ''}route{sort}"

    @property
    def is_headline(self) -> bool:
        return self.group == "route+sort"

    def make_inputs(self, cold_bytes: int) -> Inputs:
        bias = self.draw_bias()
        if not self.has_gate:
            return rotating_copies("logits", self.draw_logits(), cold_in_prefill(self.rows, cold_bytes), bias)
        inputs = self._gate.make_inputs(cold_bytes)
        return replace(inputs, fixed=inputs.fixed | bias)

    def reference(self, inputs: Inputs) -> Check:
        logits = logits_of(self, inputs)
        router = Reference(self.model, logits, inputs.fixed.get("bias"))
        our_tolerance = GATED_TOLERANCE if self.has_gate else MOEGEN_TOLERANCE

        def check(trial: Trial) -> None:
            if "ids" not in trial.outputs:
                trial = replace(trial, outputs=with_implied_routes(self, trial.outputs))
            # Only the peers' chains give their logits.
            if "gate_logits" in trial.outputs:
                _check_logits(self, logits, trial)
            router.check(routes_of(trial), our_tolerance if trial.is_ours else PEER_TOLERANCES[self.dtype])
            if self.layout:
                check_sort(self, self.layout, trial.outputs, trial)

        return check

    def spec(self) -> dict[str, object]:
        spec = self.model.spec(self.dtype) | (self._gate.fields if self.has_gate else {})
        return spec | ({"sort": self.layout} if self.layout else {})

    def ours(self) -> list[Contender]:
        return variants_of(moegen.Router, self.spec(), WITH_TABLES, **sort_numbers(self, self.layout))

    def peers(self) -> list[Contender]:
        return [triton_kernels_routing()] if self.group == "route+ragged" and not self.model.has_bias else []

    def split(self) -> tuple[Cell, str | None, Cell] | None:
        if self.layout == "ragged":
            return None
        router = Routing(self.rows, self.model, self.dtype)
        if self.layout is None:
            return self._gate, "gate_logits", router
        return replace(self, layout=None) if self.has_gate else router, "ids", Sort(self.rows, self.model)

    @property
    def _gate(self) -> Gate:
        return Gate(self.rows, self.model, self.dtype)


def _projected(inputs: Inputs) -> torch.Tensor:
    return inputs.fixed["hidden"].double() @ inputs.buffers[-1].double().T


def logits_of(chain: Chain, inputs: Inputs) -> torch.Tensor:
    return _projected(inputs) if chain.has_gate else inputs.buffers[-1]


def _check_logits(cell: ModelCell, expected: torch.Tensor, trial: Trial) -> None:
    tolerance = LOGIT_TOLERANCES[cell.model.gate_dtype]
    require_close("gate_logits", trial.outputs["gate_logits"], expected, relative=0.0, absolute=tolerance)


def _cells(_options: argparse.Namespace) -> list[Cell]:
    """Groups with a mean come first, so a run that is cut short loses only the extras."""
    sorted_only = [(rows, model) for model in LAYER_MODELS for rows in SORT_ROWS]
    return [
        *(Chain(*shape, layout="blocks") for shape in sorted_only),
        *(Gate(rows, model) for model in LAYER_MODELS + F32_GATE_MODELS for rows in GATE_ROWS),
        *(Chain(*shape, layout="ragged") for shape in sorted_only),
    ]


def _summarise(results: Results) -> list[str]:
    cells = figures.headline_cells(results)
    means = (mean_and_worst(f"route+sort, {name}", figure, cells) for name, figure in SPEEDUPS.items())
    return [*overviews(results), "\n".join(filter(None, means))]


SUITE = Suite("chains", "The gate, and chains", ("route+sort", "gate", "route+ragged"), _cells, _summarise)

if __name__ == "__main__":
    raise SystemExit(run(SUITE))
