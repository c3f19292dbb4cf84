"""The features suite: what fused features and sampling, and recording and forcing a load, add to a plain router."""

import argparse
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import ClassVar

import torch

import moegen
from bench import loads
from bench.harness import figures
from bench.harness.checks import Check, Trial, require, require_equal
from bench.harness.command import run
from bench.harness.contender import Contender, Launch, Tensors
from bench.harness.inputs import Inputs, on_device
from bench.harness.ours import variants_of
from bench.harness.report import number, table
from bench.harness.results import CONSTANT_TABLES, Results
from bench.harness.suite import Cell, Suite
from bench.models import MODELS
from bench.references.routes import MOEGEN_TOLERANCE, Reference, check_draws, routes_of
from bench.routing import Routing

ROW_COUNTS = (128, 16384)
REPLICATED_EXPERTS = 32
REPLICA_HASH = 2654435769
SHARED_WEIGHT = 0.5
PADDING_ROWS = 3


@dataclass(frozen=True)
class Plain(Routing):
    """A model's own router. The others add to its spec, its tensors and its check."""

    description: ClassVar[str] = "plain"

    @property
    def group(self) -> str:
        return self.model.name

    @property
    def label(self) -> str:
        return self.description

    def fields(self) -> dict[str, object]:
        return {}

    def make_tensors(self) -> Tensors:
        return {}

    def make_inputs(self, cold_bytes: int) -> Inputs:
        inputs = super().make_inputs(cold_bytes)
        return replace(inputs, fixed=inputs.fixed | self.make_tensors())

    def ours(self) -> list[Contender]:
        return variants_of(moegen.Router, self.model.spec(self.dtype) | self.fields(), (CONSTANT_TABLES,))

    def peers(self) -> list[Contender]:
        return []

    def floor_spec(self) -> Mapping[str, object] | None:
        return None

    def compiles_as(self) -> Hashable:
        return self.model, self.description


@dataclass(frozen=True)
class Sampled(Plain):
    description = "sampled from zipf:1"

    def fields(self) -> dict[str, object]:
        return {"select": "sample"}

    def make_tensors(self) -> Tensors:
        weights = 1 / on_device(range(1, self.model.experts + 1), torch.float32)
        return {
            "distribution": weights / weights.sum(),
            "seed": on_device([1, 0], torch.int64),
            # Passed although it is the default, since a bound Distributions passes it too.
            "sample_mode": on_device([1], torch.int32),
        }

    def reference(self, inputs: Inputs) -> Check:
        scores = Reference(self.model, inputs.buffers[-1], inputs.fixed.get("bias"))

        def check(trial: Trial) -> None:
            check_draws(trial.outputs["ids"], inputs.fixed["distribution"])
            if trial.is_ours:
                scores.check_weights(routes_of(trial), MOEGEN_TOLERANCE)

        return check

    def peers(self) -> list[Contender]:
        methods = {"CUDA graph": True, "events": False}
        return [Contender("torch.multinomial", name, _multinomial, in_graph) for name, in_graph in methods.items()]


@contextmanager
def _multinomial(cell: Sampled, inputs: Inputs) -> Iterator[Launch]:
    probabilities = inputs.fixed["distribution"].expand(cell.rows, -1)
    yield lambda _logits: {"ids": torch.multinomial(probabilities, cell.model.top_k, replacement=False)}


@dataclass(frozen=True)
class Replicated(Plain):
    description = "guard, replicas, shared expert"

    @property
    def physical_experts(self) -> int:
        return self.model.experts + REPLICATED_EXPERTS

    def fields(self) -> dict[str, object]:
        shared = {"shared_experts": 1, "shared_id": self.physical_experts, "shared_weight": SHARED_WEIGHT}
        return {"guard": "count", "remap": "replicas", **shared}

    def make_tensors(self) -> Tensors:
        experts = self.model.experts
        # Shuffled, so that a kernel that skipped the map would be caught.
        slots = torch.randperm(self.physical_experts, generator=torch.Generator().manual_seed(0)).int()
        replica_map = torch.full((experts, 2), -1, dtype=torch.int32)
        replica_map[:, 0] = slots[:experts]
        replica_map[:: experts // REPLICATED_EXPERTS, 1] = slots[experts:]
        return {
            "valid_rows": on_device([self.rows], torch.int32),
            "replica_map": on_device(replica_map, torch.int32),
            "replica_count": on_device((replica_map >= 0).sum(1), torch.int32),
        }

    def reference(self, inputs: Inputs) -> Check:
        def check(trial: Trial) -> None:
            # Ends with every row valid, which is how it is timed.
            for valid in (self.rows - PADDING_ROWS, self.rows):
                inputs.fixed["valid_rows"].fill_(valid)
                trial.replay()
                self._check_rows(inputs, trial, valid)

        return check

    def _check_rows(self, inputs: Inputs, trial: Trial, valid: int) -> None:
        weights, ids = routes_of(trial)
        require((ids[valid:] == -1).all() & (weights[valid:] == 0).all(), "wrong padding")
        require((ids[:valid, -1] == self.physical_experts).all(), "wrong shared id")
        require((weights[:valid, -1] == SHARED_WEIGHT).all(), "wrong shared weight")

        physical = ids[:valid, :-1].long()
        require(((physical >= 0) & (physical < self.physical_experts)).all(), "ids out of range")
        replica_map, replica_count = inputs.fixed["replica_map"].long(), inputs.fixed["replica_count"].long()
        # The map holds each physical id once, so sorting it lists their places, after those of the -1s.
        owners = replica_map.flatten().argsort()[-self.physical_experts :] // replica_map.shape[1]
        logical = owners[physical]
        router = Reference(self.model, inputs.buffers[-1][:valid], inputs.fixed.get("bias"))
        router.check((weights[:valid, :-1], logical), MOEGEN_TOLERANCE)
        hashes = torch.arange(valid, device=ids.device)[:, None] * REPLICA_HASH % 2**32
        require_equal("replicas", physical, replica_map[logical, hashes % replica_count[logical]])


@dataclass(frozen=True)
class Counted(Replicated):
    description = "guard, replicas, shared expert, load counts"

    def fields(self) -> dict[str, object]:
        return super().fields() | {"count_load": True}

    def make_tensors(self) -> Tensors:
        return super().make_tensors() | {"load": on_device([0] * self.physical_experts, torch.int32)}

    def reference(self, inputs: Inputs) -> Check:
        check_routes, load = super().reference(inputs), inputs.fixed["load"]

        def check(trial: Trial) -> None:
            check_routes(trial)
            # One launch, since a replay adds up the load of every buffer.
            load.zero_()
            trial.launch()
            require_equal("load", load, trial.outputs["ids"][:, :-1].flatten().long().bincount(minlength=len(load)))

        return check


ROUTERS: dict[str, tuple[type[Plain], ...]] = {
    "deepseek-v3": (Plain, Replicated, Counted, Sampled),
    "qwen3": (Plain, Sampled),
}


def _cells(_options: argparse.Namespace) -> list[Cell]:
    fused = [router(rows, MODELS[name]) for name in ROUTERS for router in ROUTERS[name] for rows in ROW_COUNTS]
    return [*fused, *loads.cells()]


def _summarise(results: Results) -> list[str]:
    cells = [cell for cell in results["cells"] if cell["group"] != loads.GROUP]
    plain = {(cell["group"], cell["rows"]): figures.ours(cell) for cell in cells if cell["label"] == Plain.description}
    over_plain = figures.ratio(figures.ours, lambda cell: plain.get((cell["group"], cell["rows"])))
    lines = []
    for cell in sorted(cells, key=lambda cell: (cell["group"], cell["rows"])):
        where = cell["group"], str(cell["rows"])
        lines.append([*where, cell["label"], number(figures.ours(cell)), number(over_plain(cell))])
        lines += [
            [*where, f"{timing['name']}, {timing['variant']}", number(timing.get("median_us")), ""]
            for timing in filter(figures.is_peer, cell["timings"])
        ]
    return [
        "With f32 logits and `constant_tables`.",
        table(["model", "rows", "router", "µs", "over plain"], lines),
        *loads.summary([cell for cell in results["cells"] if cell["group"] == loads.GROUP]),
    ]


SUITE = Suite("features", "Fused features and sampling", (*ROUTERS, loads.GROUP), _cells, _summarise)

if __name__ == "__main__":
    raise SystemExit(run(SUITE))
