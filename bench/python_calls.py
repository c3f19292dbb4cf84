"""The suite of calls from Python: their time on the GPU in a graph, and on the host when eager."""

import argparse
import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import torch

import moegen
from bench.harness import figures
from bench.harness.command import run
from bench.harness.command_line import names_from
from bench.harness.contender import Contender, Launch, Routes
from bench.harness.figures import Figure, is_peer, moegen_variant, peer
from bench.harness.inputs import Inputs
from bench.harness.report import mean_and_worst, number, place, table
from bench.harness.results import MOEGEN, REQUIRED_PEER, CellResult, Results, Timing
from bench.harness.suite import Suite
from bench.models import MODELS
from bench.routing import Routing

GROUP = "calls"
DEFAULT_MODELS = ("mixtral", "qwen3", "afmoe", "deepseek-v3", "deepseek-v4-flash")
ROW_COUNTS = (1, 128, 4096)
WITH_OUT, ALLOCATING, DROP_IN = "Router, out=", "Router", "moegen.vllm"
HOST_LIMIT_US = 8.0


@dataclass(frozen=True)
class Call(Routing):
    times_host = True

    @property
    def group(self) -> str:
        return GROUP

    @property
    def label(self) -> str:
        return self.model.name

    def ours(self) -> list[Contender]:
        return [
            Contender(MOEGEN, WITH_OUT, functools.partial(_router, with_out=True)),
            Contender(MOEGEN, ALLOCATING, functools.partial(_router, with_out=False)),
            Contender(MOEGEN, DROP_IN, _drop_in),
        ]

    def floor_spec(self) -> Mapping[str, object] | None:
        return None


@contextmanager
def _router(cell: Call, inputs: Inputs, *, with_out: bool) -> Iterator[Launch]:
    router: Any = moegen.Router(**dict[str, Any](cell.model.spec(cell.dtype)))
    bias = inputs.fixed.get("bias")
    out = router(inputs.buffers[0], bias=bias) if with_out else None
    yield lambda logits: router(logits, bias=bias, out=out)


@contextmanager
def _drop_in(cell: Call, inputs: Inputs) -> Iterator[Launch]:
    """The function that vLLM would call for this model. The logits serve as hidden states, which are never read."""
    vllm, model, bias = import_module("moegen.vllm"), cell.model, inputs.fixed.get("bias")

    def launch(logits: torch.Tensor) -> Routes:
        common = model.top_k, model.renormalize
        if model.score == "softmax":
            routes = vllm.fused_topk(logits, logits, *common)
        elif model.score == "sqrtsoftplus":
            routes = vllm.dsv4_topk(logits, bias, torch.int32, model.scale)
        else:
            groups = model.groups, model.groups_kept
            routes = vllm.grouped_topk(logits, logits, *common, *groups, model.score, model.scale, bias)
        return routes[0], routes[1]

    yield launch


def _add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--models", type=names_from(MODELS), default=",".join(DEFAULT_MODELS), help="models and shapes")


def _cells(options: argparse.Namespace) -> list[Call]:
    return [Call(rows, MODELS[name]) for name in options.models for rows in options.rows or ROW_COUNTS]


def _least_host_time(accepts: Callable[[Timing], bool]) -> Figure:
    return lambda cell: min((t["host_us"] for t in cell["timings"] if "host_us" in t and accepts(t)), default=None)


def _our_host_time(variant: str) -> Figure:
    return _least_host_time(lambda timing: (timing["name"], timing["variant"]) == (MOEGEN, variant))


def _triton_host_time(cell: CellResult) -> float | None:
    """SGLang's router has a separate Triton entry only where it would otherwise pick a CUDA kernel."""
    forced = f"{REQUIRED_PEER}/triton"
    sglang = forced if any(timing["name"] == forced for timing in cell["timings"]) else REQUIRED_PEER
    return _least_host_time(lambda timing: timing["name"] in ("vllm.dsv4_topk", sglang))(cell)


COLUMNS: dict[str, Figure] = {
    "graph: Router": moegen_variant(WITH_OUT),
    f"graph: {DROP_IN}": moegen_variant(DROP_IN),
    "graph: best peer": peer,
    **{f"host: {variant}": _our_host_time(variant) for variant in (WITH_OUT, ALLOCATING, DROP_IN)},
    "host: best Triton peer": _triton_host_time,
    "host: best peer": _least_host_time(is_peer),
}


def _summarise(results: Results) -> list[str]:
    cells = results["cells"]
    lines = ([cell["label"], str(cell["rows"]), *(number(time(cell)) for time in COLUMNS.values())] for cell in cells)
    lead = mean_and_worst(f"Best peer / {DROP_IN}, in a graph", figures.ratio(peer, moegen_variant(DROP_IN)), cells)
    return ["Microseconds a call.", table(["model", "rows", *COLUMNS], lines), lead]


def _missed_targets(results: Results) -> list[str]:
    missed = []
    for cell in results["cells"]:
        host, drop_in = _our_host_time(WITH_OUT)(cell), moegen_variant(DROP_IN)(cell)
        # A call of ours that failed is reported by the harness.
        if host is None or drop_in is None:
            continue
        targets = {f"host time is under {HOST_LIMIT_US:g} µs": host < HOST_LIMIT_US}
        if any(map(is_peer, cell["timings"])):
            targets["the drop-in leads in a graph"] = drop_in < (peer(cell) or 0.0)
            targets["host time is below a Triton peer's"] = host < (_triton_host_time(cell) or 0.0)
        missed += [f"{target} ({place(cell)})" for target, met in targets.items() if not met]
    return missed


SUITE = Suite(
    "python_calls",
    "Calls from Python",
    (GROUP,),
    _cells,
    _summarise,
    add_options=_add_options,
    missed_targets=_missed_targets,
)

if __name__ == "__main__":
    raise SystemExit(run(SUITE))
