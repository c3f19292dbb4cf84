"""Times a router's forward and backward passes with the balancing loss, beside Megatron's functions."""

import argparse
import importlib
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

import moegen
from bench.harness.command_line import row_counts
from bench.harness.results import describe_error
from bench.harness.timing import capture, time_launches, time_replays

MODELS = ("qwen3-moe", "deepseek-v3")
LAUNCHES = 10
# More than the L2 holds, so that each step reads its logits from memory.
COLD_BYTES = 128 << 20
LEAST_SPEED_UP = 2.5
MOST_OVER_FLOOR = 2.5

# From the logits to the weights, their ids and the loss.
Forward = Callable[[Tensor], tuple[Tensor, Tensor, Tensor]]


@dataclass(frozen=True)
class Timing:
    microseconds: float
    peak_bytes: int
    in_graph: bool


def ours(router: moegen.Router, bias: Tensor | None) -> Forward:
    spec, balance = router.spec, moegen.Balance.of(router)
    plain = moegen.Router(experts=spec["experts"], top_k=spec["top_k"], pdl=False)

    def forward(logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        weights, ids = router(logits, bias=bias)
        sums = balance(logits, ids if bias is None else plain(logits.detach()).ids)
        return weights, ids, moegen.losses.megatron_balance(sums.prob_sums, sums.counts, spec["top_k"])

    return forward


def megatrons(spec: dict[str, Any], bias: Tensor | None) -> Forward:
    """With [rows, K] results as ours are, which spares it the dense ones."""
    utils = importlib.import_module("megatron.core.transformer.moe.moe_utils")
    top_k, score = spec["top_k"], spec["score"]
    options = {"score_function": score, "expert_bias": bias, "scaling_factor": spec["scale"], "dense_output": True}
    if spec["groups"] > 1:
        options |= {"num_groups": spec["groups"], "group_topk": spec["groups_kept"]}

    def forward(logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        weights, ids = utils.topk_routing_with_score_function(logits, top_k, **options)
        chosen, scores = utils.compute_routing_scores_for_aux_loss(logits, top_k, score)
        return (
            weights,
            ids,
            utils.switch_load_balancing_loss_func(scores, chosen.sum(0), len(logits), top_k, spec["experts"], 1.0),
        )

    return forward


def disagreement(first: Forward, second: Forward, logits: Tensor) -> float:
    """The share of rows whose gradients differ, as near ties make a few do."""
    seed, gradients = torch.randn_like(logits), []
    for forward in (first, second):
        weights, ids, loss = forward(logits)
        gradients += torch.autograd.grad((weights * seed.gather(1, ids.long())).sum() + len(logits) * loss, logits)
    return float(((gradients[0] - gradients[1]).norm(dim=1) > 1e-3 * gradients[1].norm(dim=1)).float().mean())


def measure(step: Callable[[Tensor], object], buffers: list[Tensor]) -> Timing:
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
        return Timing(statistics.median(time_launches(step, buffers[0], LAUNCHES)), peak, in_graph)
    launches = max(LAUNCHES, len(buffers))
    graph, _ = capture(step, buffers, launches)
    return Timing(statistics.median(time_replays(graph, None, launches)), peak, in_graph)


def measure_training(forward: Forward, buffers: list[Tensor], top_k: int) -> Timing:
    seeds = torch.randn(len(buffers[0]), top_k, device="cuda"), torch.ones((), device="cuda")

    def step(logits: Tensor) -> object:
        weights, _, loss = forward(logits)
        return torch.autograd.grad((weights, loss), logits, seeds)

    return measure(step, buffers)


def floor_of(buffers: list[Tensor]) -> float:
    """Each pass reads the logits, and one writes as much. A copy moves two thirds of that."""
    return 1.5 * measure(lambda logits: logits.detach().clone(), buffers).microseconds


def run_cell(model: str, rows: int) -> list[str]:
    """Prints its lines of the table, and gives the targets that it misses."""
    torch.manual_seed(0)
    torch.compiler.reset()
    router = moegen.Router.from_model(model, pdl=False)
    spec = router.resolved
    bias = None if spec["bias"] == "none" else torch.randn(spec["experts"], device="cuda") / 10
    copies = COLD_BYTES // (4 * rows * spec["experts"]) + 1
    buffers = [torch.randn(rows, spec["experts"], device="cuda").requires_grad_() for _ in range(min(copies, 64))]
    own = ours(router, bias)
    contenders: dict[str, Callable[[], Forward]] = {
        "moe-gen": lambda: own,
        "moe-gen, compiled": lambda: torch.compile(own, fullgraph=True, dynamic=False),
        "Megatron": lambda: megatrons(spec, bias),
        "Megatron, compiled": lambda: torch.compile(megatrons(spec, bias), dynamic=False),
    }
    times: dict[str, float] = {}
    floor, missed = floor_of(buffers), []
    for name, make in contenders.items():
        try:
            forward = make()
            if (share := disagreement(own, forward, buffers[0])) > 0.01:
                missed.append(f"{name} has other gradients in {share:.0%} of the rows")
            timing = measure_training(forward, buffers, spec["top_k"])
        except (ImportError, RuntimeError) as error:
            print(f"| {model} | {rows} | {name} | could not run: {describe_error(error)} | | |")
            continue
        times[name] = timing.microseconds
        figures = f"{timing.microseconds:.1f} | {timing.microseconds / floor:.1f} | {timing.peak_bytes / 2**20:.1f}"
        print(f"| {model} | {rows} | {name}{'' if timing.in_graph else ', in no graph'} | {figures} |", flush=True)
    return [f"{model}, {rows} rows: {text}" for text in missed + missed_targets(times, floor)]


def missed_targets(times: dict[str, float], floor: float) -> list[str]:
    own = [time for name, time in times.items() if name.startswith("moe-gen")]
    peers = [time for name, time in times.items() if not name.startswith("moe-gen")]
    if not own or not peers:
        return ["there is nothing to compare"]
    missed = []
    if min(peers) < LEAST_SPEED_UP * min(own):
        missed.append(f"{min(peers) / min(own):.1f} times as fast as the fastest peer, and not {LEAST_SPEED_UP}")
    if min(own) > MOST_OVER_FLOOR * floor:
        missed.append(f"{min(own) / floor:.1f} times the floor, and not at most {MOST_OVER_FLOOR}")
    return missed


def main() -> int:
    parser = argparse.ArgumentParser("python3 -m bench.training", description=__doc__)
    parser.add_argument("--rows", type=row_counts, default="4096,16384", help="row counts")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        print("bench: cannot start: torch sees no CUDA device", file=sys.stderr)
        return 2
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    print("| model | rows | contender | µs | times the floor | peak MiB |\n|---|--:|---|--:|--:|--:|")
    with torch.cuda.stream(torch.cuda.Stream()):  # The default stream cannot be captured.
        missed = [text for model in MODELS for rows in options.rows for text in run_cell(model, rows)]
    for text in missed:
        print(f"missed: {text}")
    return 1 if missed else 0


if __name__ == "__main__":
    raise SystemExit(main())
