"""Times a router's forward and backward passes with the balancing loss, beside its peers."""

import argparse
import functools
import itertools
import multiprocessing
import os
import statistics
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

import moegen
from bench.harness import figures, inputs, report, timing
from bench.harness.command_line import make_output_folder, row_counts
from bench.harness.contender import Launch, Tensors
from bench.harness.results import MOEGEN, CellResult, Results, Timing, begin, describe_error, save, timing_of
from bench.harness.session import describe_environment
from bench.harness.suite import Suite
from bench.peers import training as peers
from bench.peers.training import Forward

PEERS = {"Megatron": peers.megatrons, "torchtitan": peers.torchtitans, "transformers": peers.transformers}
PEER_PACKAGES = ("megatron-core", "transformers", "triton")
# Each with its peers. transformers has no loss for a sigmoid.
MODELS = {"qwen3-moe": ("Megatron", "torchtitan", "transformers"), "deepseek-v3": ("Megatron", "torchtitan")}
GROUP = "training"
EAGER, COMPILED = "eager", "compiled"
LAUNCHES = 10
# More than the L2 holds, so that each step reads its logits from memory.
COLD_BYTES = 128 << 20
LEAST_SPEED_UP = 2.5
MOST_OVER_FLOOR = 2.5


@dataclass(frozen=True)
class Measurement:
    replays: list[float]
    peak_bytes: int
    in_graph: bool


@dataclass
class Findings:
    timings: list[Timing] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    floor: float = 0


def ours(router: moegen.Router, bias: Tensor | None, *, count_best: bool = True) -> Forward:
    balanced = moegen.BalancedRouter(router, count_best=count_best)

    def forward(logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        outputs = balanced(logits, bias=bias)
        return outputs.weights, outputs.ids, outputs.loss

    return forward


def disagreement(first: Forward, second: Forward, logits: Tensor) -> float:
    """The share of rows whose gradients differ, as near ties make a few do."""
    seed, gradients = torch.randn_like(logits), []
    for forward in (first, second):
        weights, ids, loss = forward(logits)
        gradients += torch.autograd.grad((weights * seed.gather(1, ids.long())).sum() + len(logits) * loss, logits)
    return float(((gradients[0] - gradients[1]).norm(dim=1) > 1e-3 * gradients[1].norm(dim=1)).float().mean())


def measure(step: Launch, buffers: list[Tensor]) -> Measurement:
    for _ in range(3):
        step(buffers[0])
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    held = torch.cuda.memory_allocated()
    step(buffers[0])
    peak = torch.cuda.max_memory_allocated() - held
    try:
        torch.cuda.set_sync_debug_mode("error")
        step(buffers[0])
    except RuntimeError:  # It waits for the device, so no graph can hold it.
        in_graph = False
    else:
        in_graph = True
    finally:
        torch.cuda.set_sync_debug_mode("default")
    if not in_graph:
        return Measurement(timing.time_launches(step, buffers[0], LAUNCHES), peak, in_graph)
    launches = max(LAUNCHES, len(buffers))
    graph, _ = timing.capture(step, buffers, launches)
    return Measurement(timing.time_replays(graph, None, launches), peak, in_graph)


def measure_training(forward: Forward, buffers: list[Tensor], top_k: int) -> Measurement:
    seeds = torch.randn(len(buffers[0]), top_k, device=inputs.DEVICE), torch.ones((), device=inputs.DEVICE)

    def step(logits: Tensor) -> Tensors:
        weights, _, loss = forward(logits)
        return {"gradient": torch.autograd.grad((weights, loss), logits, seeds)[0]}

    return measure(step, buffers)


def floor_of(buffers: list[Tensor]) -> float:
    """Each pass reads the logits, and one writes as much. The faster of two copies moves two thirds of that."""
    copies = (lambda logits: {"copy": logits.detach().clone()}, lambda logits: {"copy": -logits.detach()})
    return 1.5 * min(statistics.median(measure(copy, buffers).replays) for copy in copies)


class Entrant:
    """One contender in one cell, eager and compiled, and checked against ours."""

    def __init__(self, model: str, rows: int, name: str) -> None:
        torch.manual_seed(0)
        router = moegen.Router.from_model(model)
        spec = router.resolved
        self.name, self.top_k = name, spec["top_k"]
        bias = None if spec["bias"] == "none" else torch.randn(spec["experts"], device=inputs.DEVICE) / 10
        copies = min(COLD_BYTES // (4 * rows * spec["experts"]) + 1, 64)
        shape = rows, spec["experts"]
        self.buffers = [torch.randn(shape, device=inputs.DEVICE, requires_grad=True) for _ in range(copies)]
        self.forwards: dict[str, Forward] = {}
        self.findings = Findings()
        own = ours(router, bias, count_best=name != "torchtitan")
        for variant in (EAGER, COMPILED):
            try:
                forward = own if name == MOEGEN else PEERS[name](spec, bias)
                forward = forward if variant == EAGER else torch.compile(forward, dynamic=False)
                if (share := disagreement(own, forward, self.buffers[0])) > 0.01:
                    self.findings.faults.append(f"{name}, {variant}, has other gradients in {share:.0%} of the rows")
                self.forwards[variant] = forward
            except (ImportError, RuntimeError) as error:
                self._leave_out(variant, error)

    def time(self) -> Findings:
        if self.name == MOEGEN:
            self.findings.floor = floor_of(self.buffers)
        for variant, forward in self.forwards.items():
            try:
                measured = measure_training(forward, self.buffers, self.top_k)
            except (timing.CaptureError, RuntimeError) as error:
                self._leave_out(variant, error)
            else:
                timed = timing_of(self.name, variant + ("" if measured.in_graph else ", in no graph"), measured.replays)
                self.findings.timings.append(timed | {"peak_bytes": measured.peak_bytes})
        return self.findings

    def _leave_out(self, variant: str, error: Exception) -> None:
        self.findings.timings.append({"name": self.name, "variant": variant, "error": describe_error(error)})


def run_entrant(job: tuple[str, int, str], all_ready: threading.Barrier, gpu: threading.Lock) -> Findings:
    """In a process of its own. All compile side by side, and then each has the GPU to itself."""
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    try:
        torch.cuda.set_stream(torch.cuda.Stream())  # The default stream cannot be captured.
        entrant = Entrant(*job)
        torch.cuda.synchronize()
    finally:
        all_ready.wait()
    with gpu:
        return entrant.time()


def _time_cells(places: list[tuple[str, int]]) -> Iterator[CellResult]:
    jobs = [(model, rows, name) for model, rows in places for name in (MOEGEN, *MODELS[model])]
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(jobs), context) as pool:
        run = functools.partial(run_entrant, all_ready=manager.Barrier(len(jobs)), gpu=manager.Lock())
        found = dict(zip(jobs, pool.map(run, jobs), strict=True))
    for model, rows in places:
        entrants = [found[model, rows, name] for name in (MOEGEN, *MODELS[model])]
        yield {
            "group": GROUP,
            "label": model,
            "rows": rows,
            "headline": False,
            "details": {"faults": [fault for entrant in entrants for fault in entrant.faults]},
            "timings": [timed for entrant in entrants for timed in entrant.timings],
            "floor_us": round(found[model, rows, MOEGEN].floor, 4),
        }


def _summarise(results: Results) -> list[str]:
    lines = (
        [
            cell["label"],
            str(cell["rows"]),
            f"{timed['name']}, {timed['variant']}",
            report.number(timed["median_us"]),
            report.number(timed["median_us"] / cell["floor_us"]),
            f"{timed['peak_bytes'] / 2**20:.1f}",
        ]
        for cell in results["cells"]
        for timed in cell["timings"]
        if "error" not in timed
    )
    return [report.table(["model", "rows", "contender", "µs", "times the floor", "peak MiB"], lines)]


def _misses_of(cell: CellResult) -> Iterator[str]:
    yield from cell["details"]["faults"]
    if (speed_up := figures.speedup(cell)) is None:
        yield "there is nothing to compare"
    elif speed_up < LEAST_SPEED_UP:
        yield f"{speed_up:.1f} times as fast as the fastest peer, and not {LEAST_SPEED_UP}"
    if (over_floor := figures.ratio(figures.ours, figures.floor)(cell) or 0) > MOST_OVER_FLOOR:
        yield f"{over_floor:.2f} times the floor, and not at most {MOST_OVER_FLOOR}"


def _missed_targets(results: Results) -> list[str]:
    return [f"{miss} ({report.place(cell)})" for cell in results["cells"] for miss in _misses_of(cell)]


# It gives the harness no cells, and only has it report. The harness's one worker would compile the peers in turn.
SUITE = Suite("training", "Training", (GROUP,), lambda _: (), _summarise, missed_targets=_missed_targets)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python3 -m bench.training", description=__doc__)
    parser.add_argument("--output", type=Path, default="build/bench", help="folder for the results")
    parser.add_argument("--rows", type=row_counts, default="4096,16384", help="row counts")
    options = parser.parse_args(argv)
    if not torch.cuda.is_available():
        print("bench: cannot start: torch sees no CUDA device", file=sys.stderr)
        return 2
    make_output_folder(parser, options.output)
    results = begin(SUITE.name, describe_environment(PEER_PACKAGES))
    results["cells"] += _time_cells(list(itertools.product(MODELS, options.rows)))
    results["finished"] = True
    path = options.output / f"{SUITE.name}.json"
    save(results, path)
    report.publish(SUITE, results, path)
    return 1 if report.verdicts(SUITE, results) else 0


if __name__ == "__main__":
    raise SystemExit(main())
