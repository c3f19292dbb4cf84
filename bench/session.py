"""Checks and times contenders, in a process that holds the GPU."""

import math
import platform
import statistics
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

import torch

from bench import ours, peers, timing
from bench.contender import Contender, Launch
from bench.inputs import DEVICE, Inputs, make_inputs
from bench.reference import MOEGEN_TOLERANCE, PEER_TOLERANCES, Reference, Tolerance
from bench.results import MOEGEN, Environment, Timing, describe_error
from bench.workloads import Cell, Model

L2_MULTIPLE = 4


def contenders_for(model: Model, library: Path) -> list[Contender]:
    return ours.moegen_contenders(library) + peers.peer_contenders(model)


def tolerance_of(contender: Contender, cell: Cell) -> Tolerance:
    return MOEGEN_TOLERANCE if contender.name == MOEGEN else PEER_TOLERANCES[cell.dtype]


def is_device_usable() -> bool:
    """A fault in a kernel fails every later call in its process."""
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True


def record(name: str, variant: str, check_and_time: Callable[[], list[float]]) -> Timing:
    """Raises only if this process can do no more work."""
    result: Timing = {"name": name, "variant": variant}
    try:
        replays = check_and_time()
    except Exception as error:
        if isinstance(error, timing.CaptureError) or not is_device_usable():
            raise
        result["error"] = describe_error(error)
    else:
        result["median_us"] = round(statistics.median(replays), 4)
        result["replays_us"] = [round(replay, 4) for replay in replays]
    return result


class DeviceSession:
    """What every benchmark's process starts with. Without a library, it times peers only."""

    def __init__(self, library: Path | None) -> None:
        self._version = "not loaded" if library is None else ours.load_library(library).version()
        # The default stream cannot be captured.
        torch.cuda.set_stream(torch.cuda.Stream())  # type: ignore[no-untyped-call, unused-ignore]
        cold_bytes = L2_MULTIPLE * torch.cuda.get_device_properties().L2_cache_size
        self._l2_evictor = torch.zeros(cold_bytes // torch.float32.itemsize, device=DEVICE)

    def environment(self) -> Environment:
        versions = {
            MOEGEN: self._version,
            **{name: _installed_version(name) for name in (*peers.DISTRIBUTIONS, "triton")},
            "torch": str(torch.__version__),
            "cuda": str(torch.version.cuda),
            "python": platform.python_version(),
        }
        return {"device": torch.cuda.get_device_name(), "versions": versions}

    def _time_checked(self, launch: Launch, inputs: Inputs, reference: Reference, tolerance: Tolerance) -> list[float]:
        # Compiling and loading must happen outside the capture, and a peer may read the bias before its PDL wait.
        torch.cuda.synchronize()
        launch(inputs.logit_buffers[-1])
        torch.cuda.synchronize()
        graph, (weights, ids) = timing.capture(launch, inputs.logit_buffers)
        # Checking a replay also catches a launch that missed the captured stream.
        weights.fill_(math.nan)
        ids.fill_(-1)
        graph.replay()
        reference.check((weights, ids), tolerance)
        return timing.time_replays(graph, self._l2_evictor if inputs.needs_eviction else None)


class Session(DeviceSession):
    def __init__(self, library: Path) -> None:
        super().__init__(library)
        self._library = library
        self._loaded: tuple[Cell, Inputs, Reference] | None = None

    def measure(self, cell: Cell, contender_index: int) -> Timing:
        contender = contenders_for(cell.model, self._library)[contender_index]
        return record(contender.name, contender.variant, lambda: self._check_and_time(cell, contender))

    def _check_and_time(self, cell: Cell, contender: Contender) -> list[float]:
        inputs, reference = self._load(cell)
        with contender.bind(cell, inputs.bias) as launch:
            return self._time_checked(launch, inputs, reference, tolerance_of(contender, cell))

    def _load(self, cell: Cell) -> tuple[Inputs, Reference]:
        if self._loaded is None or self._loaded[0] != cell:
            self._loaded = None
            # The pools of dead graphs are freed only here.
            torch.cuda.empty_cache()
            inputs = make_inputs(cell, self._l2_evictor.nbytes)
            self._loaded = cell, inputs, Reference(cell.model, inputs.logit_buffers[-1], inputs.bias)
        return self._loaded[1:]


def _installed_version(distribution: str) -> str:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return "not installed"
