"""Times launches chained in a CUDA graph."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import torch

from bench.contender import Launch

LAUNCHES = 100
REPLAYS = 7

Outputs = TypeVar("Outputs")


class CaptureError(Exception):
    """A failed capture can leave torch's allocator unusable."""


def capture(
    launch: Callable[[torch.Tensor], Outputs], buffers: Sequence[torch.Tensor]
) -> tuple[torch.cuda.CUDAGraph, Outputs]:
    """Returns the graph and the outputs of its last launch, which reads the last buffer."""
    graph = torch.cuda.CUDAGraph()
    try:
        # torch.cuda.graph() would empty the allocator's cache for each of thousands of graphs.
        graph.capture_begin(capture_error_mode="relaxed")
        try:
            for index in range(LAUNCHES - 1):
                # Outputs are dropped at once, so entry points that allocate them reuse one pair, as the others do.
                launch(buffers[index % len(buffers)])
            outputs = launch(buffers[-1])
        finally:
            graph.capture_end()
    except Exception as error:
        raise CaptureError(str(error)) from error
    return graph, outputs


def time_replays(graph: torch.cuda.CUDAGraph, l2_evictor: torch.Tensor | None) -> list[float]:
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
    return [start.elapsed_time(end) * 1000 / LAUNCHES for start, end in spans]


def time_launches(launch: Launch, logits: torch.Tensor) -> list[float]:
    """The same without a graph, so the host's time to launch counts wherever it is the longer."""
    spans = [(_timing_event(), _timing_event()) for _ in range(REPLAYS)]
    for start, end in spans:
        start.record()
        for _ in range(LAUNCHES):
            launch(logits)
        end.record()
    torch.cuda.synchronize()
    return [start.elapsed_time(end) * 1000 / LAUNCHES for start, end in spans]


def _timing_event() -> torch.cuda.Event:
    return torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call, unused-ignore]
