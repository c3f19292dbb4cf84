"""Times launches: chained in a CUDA graph, between events, or on the host."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch

LAUNCHES = 100
REPLAYS = 7
# Few enough that the stream's queue never fills, which would make the host wait for the GPU.
HOST_CALLS = 200
HOST_REPEATS = 15

Outputs = TypeVar("Outputs")


class CaptureError(Exception):
    """A failed capture can leave torch's allocator unusable."""


def capture(
    launch: Callable[[torch.Tensor], Outputs], buffers: Sequence[torch.Tensor], launches: int
) -> tuple[torch.cuda.CUDAGraph, Outputs]:
    """Returns the graph and the outputs of its last launch, which reads the last buffer."""
    graph = torch.cuda.CUDAGraph()
    try:
        # torch.cuda.graph() would empty the allocator's cache for each of thousands of graphs.
        graph.capture_begin(capture_error_mode="relaxed")
        try:
            for index in range(launches - 1):
                # Outputs are dropped at once, so entry points that allocate them reuse one pair, as the others do.
                launch(buffers[index % len(buffers)])
            outputs = launch(buffers[-1])
        finally:
            graph.capture_end()
    except Exception as error:
        raise CaptureError(str(error)) from error
    return graph, outputs


def time_replays(graph: torch.cuda.CUDAGraph, l2_evictor: torch.Tensor | None, launches: int) -> list[float]:
    """Microseconds a launch, for each replay. `l2_evictor` is read before each."""
    spans = [(_timing_event(), _timing_event()) for _ in range(REPLAYS)]
    # Untimed replays put the host ahead of the GPU, which keeps the host's launch latency out of the spans.
    graph.replay()
    graph.replay()
    for start, end in spans:
        if l2_evictor is not None:
            l2_evictor.sum()
        start.record()
        graph.replay()
        end.record()
    torch.cuda.synchronize()
    return [start.elapsed_time(end) * 1000 / launches for start, end in spans]


def time_launches(launch: Callable[[torch.Tensor], object], operand: torch.Tensor, launches: int) -> list[float]:
    """The same without a graph, so the host's time to launch counts wherever it is the longer."""
    spans = [(_timing_event(), _timing_event()) for _ in range(REPLAYS)]
    for start, end in spans:
        start.record()
        for _ in range(launches):
            launch(operand)
        end.record()
    torch.cuda.synchronize()
    return [start.elapsed_time(end) * 1000 / launches for start, end in spans]


def time_host(launch: Callable[[torch.Tensor], object], operand: torch.Tensor) -> float:
    """Microseconds of the host's time for an eager call."""
    spans = []
    for _ in range(HOST_REPEATS):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(HOST_CALLS):
            launch(operand)
        spans.append((time.perf_counter() - start) * 1e6 / HOST_CALLS)
    return statistics.median(spans)


def _timing_event() -> torch.cuda.Event:
    return torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call, unused-ignore]
