"""Checks and times contenders, in a process that holds the GPU."""

import functools
import math
import platform
from collections.abc import Sequence
from importlib import metadata

import torch

import moegen
from bench.harness import timing
from bench.harness.checks import Check, Trial
from bench.harness.contender import Contender, Launch, Tensors, by_name
from bench.harness.inputs import Inputs, empty
from bench.harness.results import MOEGEN, Environment, Timing, describe_error, timing_of
from bench.harness.suite import Cell

L2_MULTIPLE = 4
# No id, index or count is this, not even one that marks padding.
UNWRITTEN = -2
PEER_PACKAGES = ("sglang", "vllm", "flashinfer-python", "triton")


def is_device_usable() -> bool:
    """A fault in a kernel fails every later call in its process."""
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True


def describe_environment(peer_packages: Sequence[str]) -> Environment:
    versions = {
        MOEGEN: moegen.__version__,
        **{name: _installed_version(name) for name in peer_packages},
        "torch": str(torch.__version__),
        "cuda": str(torch.version.cuda),
        "python": platform.python_version(),
    }
    return {"device": torch.cuda.get_device_name(), "versions": versions}


class Session:
    def __init__(self) -> None:
        # The default stream cannot be captured.
        torch.cuda.set_stream(torch.cuda.Stream())  # type: ignore[no-untyped-call, unused-ignore]
        cold_bytes = L2_MULTIPLE * torch.cuda.get_device_properties().L2_cache_size
        self._l2_evictor = empty(cold_bytes // torch.float32.itemsize, torch.float32).zero_()
        self._loaded: tuple[Cell, Inputs, Check] | None = None

    def environment(self) -> Environment:
        return describe_environment(PEER_PACKAGES)

    def measure(self, cell: Cell, contender: Contender) -> Timing:
        """Raises only if this process can do no more work."""
        try:
            inputs, check = self._load(cell)
            with contender.bind(cell, inputs) as launch:
                replays = self._check_and_time(contender, launch, inputs, check, cell.launches)
                result = timing_of(contender.name, contender.variant, replays)
                if cell.times_host:
                    result["host_us"] = round(timing.time_host(launch, inputs.buffers[-1]), 4)
        except Exception as error:
            if isinstance(error, timing.CaptureError) or not is_device_usable():
                raise
            return {"name": contender.name, "variant": contender.variant, "error": describe_error(error)}
        return result

    def _check_and_time(
        self, contender: Contender, launch: Launch, inputs: Inputs, check: Check, launches: int
    ) -> list[float]:
        is_ours = contender.name == MOEGEN
        launch_last = functools.partial(launch, inputs.buffers[-1])
        # Compiling and loading must happen outside the capture, and tables may be read before a PDL wait.
        torch.cuda.synchronize()
        launch_last()
        torch.cuda.synchronize()
        if not contender.in_graph:
            check(Trial(by_name(launch_last()), is_ours, launch_last, launch_last))
            torch.cuda.synchronize()
            return timing.time_launches(launch, inputs.buffers[-1], launches)

        graph, captured = timing.capture(launch, inputs.buffers, launches)
        outputs = by_name(captured)
        # Checking a replay also catches a launch that missed the captured stream.
        replay = functools.partial(_replay_afresh, graph, outputs)
        replay()
        check(Trial(outputs, is_ours, replay, launch_last))
        return timing.time_replays(graph, self._l2_evictor if inputs.needs_eviction else None, launches)

    def _load(self, cell: Cell) -> tuple[Inputs, Check]:
        if self._loaded is None or self._loaded[0] != cell:
            self._loaded = None
            # The pools of dead graphs are freed only here.
            torch.cuda.empty_cache()
            inputs = cell.seeded_inputs(self._l2_evictor.nbytes)
            self._loaded = cell, inputs, cell.reference(inputs)
        return self._loaded[1:]


def _replay_afresh(graph: torch.cuda.CUDAGraph, outputs: Tensors) -> None:
    for output in outputs.values():
        output.fill_(math.nan if output.is_floating_point() else UNWRITTEN)
    graph.replay()


def _installed_version(distribution: str) -> str:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return "not installed"
