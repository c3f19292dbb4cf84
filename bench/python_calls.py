"""Times calls from Python beside the peers': on the GPU in a graph, and on the host when eager.

python -m bench.python_calls --output FOLDER
"""

import argparse
import functools
import json
import os
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

import moegen
from bench import peers, timing
from bench.command_line import names_from, row_counts
from bench.contender import Contender, Launch, Routes
from bench.inputs import make_inputs
from bench.reference import Reference
from bench.results import MOEGEN, REQUIRED_PEER, describe_error
from bench.session import DeviceSession, is_device_usable, tolerance_of
from bench.warmup import run_in_parallel
from bench.worker import Worker, WorkerLostError
from bench.workloads import MODELS, Cell, Model

DEFAULT_MODELS = ("mixtral", "qwen3", "afmoe", "deepseek-v3", "deepseek-v4-flash")
ROW_COUNTS = (1, 128, 4096)
WITH_OUT, ALLOCATING, DROP_IN = "Router, out=", "Router", "moegen.vllm"
HOST_LIMIT_US = 8.0
# Few enough that the stream's queue never fills, which would make the host wait for the GPU.
HOST_CALLS = 200
HOST_REPEATS = 15
TIMEOUT_S = 60

Result = dict[str, Any]


@contextmanager
def _router(cell: Cell, bias: torch.Tensor | None, *, with_out: bool) -> Iterator[Launch]:
    router: Any = moegen.Router(**dict[str, Any](cell.model.spec(cell.dtype)))
    out = router(make_inputs(cell, cold_bytes=0).logit_buffers[0], bias=bias) if with_out else None
    yield lambda logits: router(logits, bias=bias, out=out)


@contextmanager
def _drop_in(cell: Cell, bias: torch.Tensor | None) -> Iterator[Launch]:
    """The function that vLLM would call for this model. The logits serve as hidden states, which are never read."""
    vllm, model = import_module("moegen.vllm"), cell.model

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


def contenders_for(model: Model) -> list[Contender]:
    return [
        Contender(MOEGEN, WITH_OUT, functools.partial(_router, with_out=True)),
        Contender(MOEGEN, ALLOCATING, functools.partial(_router, with_out=False)),
        Contender(MOEGEN, DROP_IN, _drop_in),
        *peers.peer_contenders(model),
    ]


def host_us(launch: Launch, logits: torch.Tensor) -> float:
    spans = []
    for _ in range(HOST_REPEATS):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(HOST_CALLS):
            launch(logits)
        spans.append((time.perf_counter() - start) * 1e6 / HOST_CALLS)
    return statistics.median(spans)


class Session(DeviceSession):
    def measure(self, cell: Cell, contender_index: int) -> Result:
        try:
            return self._check_and_time(cell, contenders_for(cell.model)[contender_index])
        except Exception as error:
            if isinstance(error, timing.CaptureError) or not is_device_usable():
                raise
            return {"error": describe_error(error)}

    def _check_and_time(self, cell: Cell, contender: Contender) -> Result:
        inputs = make_inputs(cell, self._l2_evictor.nbytes)
        logits = inputs.logit_buffers[-1]
        with contender.bind(cell, inputs.bias) as launch:
            reference = Reference(cell.model, logits, inputs.bias)
            replays = self._time_checked(launch, inputs, reference, tolerance_of(contender, cell))
            return {"graph_us": statistics.median(replays), "host_us": host_us(launch, logits)}


def _compile(cell: Cell, contender: Contender) -> None:
    inputs = make_inputs(cell, cold_bytes=0)
    with contender.bind(cell, inputs.bias) as launch:
        launch(inputs.logit_buffers[0])


def _measure(worker: Worker, cell: Cell) -> list[Result]:
    results = []
    for index, contender in enumerate(contenders_for(cell.model)):
        try:
            result = worker.call(Session.measure, cell, index)
        except WorkerLostError as error:
            result = {"error": str(error)}
        results.append({"name": contender.name, "variant": contender.variant, **result})
    return results


def _triton_peers(model: Model) -> set[str]:
    """SGLang's router has a separate Triton entry only where it would otherwise pick a CUDA kernel."""
    names = {contender.name for contender in peers.peer_contenders(model)}
    forced = f"{REQUIRED_PEER}/triton"
    return {"vllm.dsv4_topk", forced if forced in names else REQUIRED_PEER}


def summarise(cell: Cell, results: list[Result]) -> tuple[str, list[str]]:
    """A row of the table, and the targets that the cell misses."""
    place = f"{cell.model.name} | {cell.rows}"
    timed = [result for result in results if "error" not in result]
    ours = {result["variant"]: result for result in timed if result["name"] == MOEGEN}
    others = [result for result in timed if result["name"] != MOEGEN]
    tritons = [result["host_us"] for result in others if result["name"] in _triton_peers(cell.model)]
    if len(ours) < len((WITH_OUT, ALLOCATING, DROP_IN)) or not tritons:
        return f"| {place} | incomplete |", [f"{place}: {result}" for result in results if "error" in result]
    peer_graph, peer_host = (min(result[key] for result in others) for key in ("graph_us", "host_us"))
    graph = [ours[WITH_OUT]["graph_us"], ours[DROP_IN]["graph_us"], peer_graph]
    host = [*(ours[variant]["host_us"] for variant in (WITH_OUT, ALLOCATING, DROP_IN)), min(tritons), peer_host]
    targets = {
        "the drop-in leads in a graph": ours[DROP_IN]["graph_us"] < peer_graph,
        f"host time is under {HOST_LIMIT_US:g} us": host[0] < HOST_LIMIT_US,
        "host time is below Triton's": host[0] < min(tritons),
    }
    row = f"| {place} | {' | '.join(f'{value:.2f}' for value in graph + host)} |"
    return row, [f"{place}: {target}" for target, met in targets.items() if not met]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, required=True, help="the folder for python_calls.json")
    parser.add_argument("--models", type=names_from(MODELS), default=DEFAULT_MODELS)
    parser.add_argument("--rows", type=row_counts, default=ROW_COUNTS)
    options = parser.parse_args()
    cells = [Cell(MODELS[name], "f32", rows) for name in options.models for rows in options.rows]
    tasks = [functools.partial(_compile, cell, one) for cell in cells for one in contenders_for(cell.model)]
    run_in_parallel(tasks, len(os.sched_getaffinity(0)), TIMEOUT_S)

    worker = Worker(functools.partial(Session, None), TIMEOUT_S)
    try:
        report: Result = {"environment": worker.call(Session.environment), "cells": []}
        options.output.mkdir(parents=True, exist_ok=True)
        columns = ["model", "rows", *(f"graph: {name}" for name in ("Router", DROP_IN, "best peer"))]
        columns += [f"host: {name}" for name in (WITH_OUT, ALLOCATING, DROP_IN, "best Triton peer", "best peer")]
        print(f"Microseconds a call, on {report['environment']['device']}\n")
        print(f"| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
        missed = []
        for cell in cells:
            results = _measure(worker, cell)
            report["cells"].append({"model": cell.model.name, "rows": cell.rows, "results": results})
            (options.output / "python_calls.json").write_text(json.dumps(report, indent=1))
            row, misses = summarise(cell, results)
            print(row, flush=True)
            missed += misses
    finally:
        worker.close()
    for miss in missed:
        print(f"missed: {miss}", file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
