"""Finds the MoE layers in a step's kernels, and shares each layer's time out among its stages."""

import statistics
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from bench.live.kernels import Kernel

EXPERT_WORK = ("GEMM 1", "GEMM 2", "shared expert")
STAGES = (
    *("norm", "gate", "top-k", "sort", "quantise", "GEMM 1", "activation", "GEMM 2"),
    *("shared expert", "sum", "shared add", "next norm"),
)
# No launch that is already queued leaves the GPU idle for so long.
_HOST_GAP_US = 15.0


class Entry(NamedTuple):
    kernel: Kernel
    stage: str
    adds: float
    is_aside: bool = False
    waited_for_host: bool = False


Layer = list[Entry]


def overhead(layer: Layer) -> float:
    return sum(entry.adds for entry in layer if entry.stage not in EXPERT_WORK)


def stage_time(layers: Sequence[Layer], stage: str) -> float:
    return statistics.median(sum(entry.adds for entry in layer if entry.stage == stage) for layer in layers)


def layers_in_trace(trace: dict[str, Any], tokens: int, requests: int) -> list[Layer]:
    steps: list[list[Kernel]] = []
    for kernel in map(Kernel._make, trace["kernels"]):
        if kernel.role == "spin":
            steps.append([])
        elif steps:
            steps[-1].append(kernel)
    # They are paired from the end, since the profiler may miss its first kernels.
    pairs = zip(reversed(trace["steps"]), reversed(steps), strict=False)
    chosen = [kernels for step, kernels in pairs if (step["tokens"], step["requests"]) == (tokens, requests)]
    return [layer for kernels in chosen for layer in layers_in_step(kernels)]


def layers_in_step(kernels: Sequence[Kernel]) -> Iterator[Layer]:
    """Leaves out the last layer, which no next layer ends, and any whose bounds it cannot find."""
    gemms = [at for at, kernel in enumerate(kernels) if kernel.role == "experts"]
    for pair in range(0, len(gemms) - 3, 2):
        begin = gemms[pair - 1] + 1 if pair else 0
        if layer := _layer(kernels[begin : gemms[pair + 2]], gemms[pair] - begin, gemms[pair + 1] - begin):
            yield layer


def _find(kernels: Sequence[Kernel], places: Sequence[int], role: str) -> int | None:
    return next((at for at in places if kernels[at].role == role), None)


def _layer(kernels: Sequence[Kernel], first: int, second: int) -> Layer | None:
    """`first` and `second` are the places of the layer's expert GEMMs, and `kernels` holds no others."""
    norm = _find(kernels, range(first, -1, -1), "norm")
    projection = None if norm is None else _find(kernels, range(norm, -1, -1), "gemm")
    if norm is None or projection is None:
        return None
    shared = _shared_expert(kernels, norm, first, second)
    end = _find(kernels, [at for at in range(second, len(kernels)) if at not in shared], "gemm")
    if end is None:
        return None
    # cuBLAS may clear a workspace ahead of its GEMM.
    while kernels[end - 1].role == "memset":
        end -= 1
    stages: list[str] = []
    for at in range(projection + 1, end):
        if at in shared:
            stages.append("shared expert")
        elif at <= norm:
            stages.append("norm")
        elif at < first:
            stages.append(_front_stage(kernels[at], stages))
        elif at <= second:
            stages.append({first: "GEMM 1", second: "GEMM 2"}.get(at, "activation"))
        else:
            stages.append(_back_stage(kernels[at], stages))
    zero = max(kernel.end for kernel in kernels[: projection + 1])
    return _share_out(kernels[projection + 1 : end], stages, zero, kernels[first].stream)


def _shared_expert(kernels: Sequence[Kernel], norm: int, first: int, second: int) -> set[int]:
    """Known by its activation, which is not the routed experts', and which lies between two GEMMs of its stream."""
    main = kernels[first].stream
    next_norm = _find(kernels, range(second, len(kernels)), "norm") or len(kernels)
    others = [at for at in range(norm + 1, next_norm) if not (first <= at <= second and kernels[at].stream == main)]
    activation = _find(kernels, others, "activation")
    if activation is None:
        return set()
    stream = kernels[activation].stream
    chain = [at for at in others if kernels[at].stream == stream]
    links = [kernels[at] for at in chain]
    middle = chain.index(activation)
    low, high = _find(links, range(middle, -1, -1), "gemm"), _find(links, range(middle, len(links)), "gemm")
    if low is None or high is None:
        return set()
    if low and _adds_parts(links[low]):
        low -= 1
    # moe-gen's quantiser serves the routed experts, even if the shared one reads its result too.
    while low and links[low - 1].role in {"quantise", "memset"} and not links[low - 1].name.startswith("moe_"):
        low -= 1
    if high + 1 < len(links) and _adds_parts(links[high + 1]):
        high += 1
    return set(chain[low : high + 1])


def _adds_parts(kernel: Kernel) -> bool:
    return "splitKreduce" in kernel.name


def _front_stage(kernel: Kernel, earlier: Sequence[str]) -> str:
    if stage := {"gemm": "gate", "router": "top-k", "sort": "sort", "quantise": "quantise"}.get(kernel.role):
        return stage
    # A cast ahead of the gate serves it. Torch code after it is a routing function.
    return "top-k" if "gate" in earlier and kernel.role != "memset" else "gate"


def _back_stage(kernel: Kernel, earlier: Sequence[str]) -> str:
    if kernel.role in {"norm", "quantise"} or "next norm" in earlier:
        return "next norm"
    return "sum" if kernel.role == "sum" or "sum" not in earlier else "shared add"


def _share_out(kernels: Sequence[Kernel], stages: Sequence[str], zero: float, main: int) -> Layer:
    """A kernel adds as much as it moves the end on. A side stream adds only what the main one waits for it."""
    layer: Layer = []
    end, last_aside, has_experts_ended = zero, None, False
    aside = [stage == "shared expert" and kernel.stream != main for kernel, stage in zip(kernels, stages, strict=True)]
    for kernel, stage, is_aside in zip(kernels, stages, aside, strict=True):
        moved = kernel._replace(start=kernel.start - zero)
        if is_aside:
            last_aside = len(layer)
            layer.append(Entry(moved, stage, 0.0, is_aside=True))
            continue
        if has_experts_ended and last_aside is not None and not any(aside[len(layer) :]):
            joined = kernels[last_aside].end
            if end < joined <= kernel.start:
                layer[last_aside] = layer[last_aside]._replace(adds=joined - end)
                end = joined
        waited = kernel.start - end > _HOST_GAP_US
        layer.append(Entry(moved, stage, kernel.duration if waited else max(0.0, kernel.end - end), False, waited))
        end, has_experts_ended = max(end, kernel.end), has_experts_ended or stage == "GEMM 2"
    return layer
