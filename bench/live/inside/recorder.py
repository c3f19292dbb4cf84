"""Times a worker's steps on the GPU, and traces their kernels, while the benchmark orders it to."""

import functools
import json
import os
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from bench.live.inside import FOLDER_VARIABLE, ORDER, REPLY, REST, TRACE

_CYCLES_PER_SECOND = 2e9
_LONGEST_LEAD_S = 0.15
# Holding back a step that has prompts lets the rest of a batch arrive before its first requests are done.
_GATHERING_S = 0.02


@dataclass
class _Step:
    tokens: int
    requests: int
    host_s: float = 0.0
    start: Any = None
    end: Any = None
    host_was_ahead: bool = False


class Recorder:
    def __init__(self) -> None:
        self._folder = Path(os.environ[FOLDER_VARIABLE])
        self._orders = os.open(self._folder / ORDER, os.O_RDONLY)
        self._order = REST
        self._current: _Step | None = None
        self._is_in_model = False
        self._steps: list[_Step] = []
        self._least_host_s: dict[tuple[int, int], float] = {}
        self._profiler: Any = None

    @contextmanager
    def step(self, tokens: int, requests: int) -> Iterator[None]:
        """Surrounds one step of the engine's. Only what `timed` wraps within it is measured."""
        self._obey(os.pread(self._orders, 1, 0))
        if self._order != REST and tokens > requests:
            time.sleep(_GATHERING_S)
        step = self._current = _Step(tokens, requests)
        try:
            yield
        finally:
            self._current = None
        if step.host_s:
            self._least_host_s[tokens, requests] = min(step.host_s, self._least_host_s.get((tokens, requests), 1.0))
        if step.end is not None:
            self._steps.append(step)

    def timed(self, run_model: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(run_model)
        def run(*args: Any, **kwargs: Any) -> Any:
            step = self._current
            if step is None or self._is_in_model:
                return run_model(*args, **kwargs)
            if self._order != REST and step.start is None:
                # The GPU spins while the host queues the step, so that no kernel waits for the host.
                torch.cuda._sleep(int(self._lead_s(step) * _CYCLES_PER_SECOND))
                step.start = _event_now()
            self._is_in_model, began = True, time.perf_counter()
            try:
                result = run_model(*args, **kwargs)
            finally:
                self._is_in_model = False
            step.host_s += time.perf_counter() - began
            if step.start is not None:
                step.end, step.host_was_ahead = _event_now(), not step.start.query()
            return result

        return run

    def _lead_s(self, step: _Step) -> float:
        host_s = self._least_host_s.get((step.tokens, step.requests), 0.0)
        # The profiler slows every launch, a graph's above all.
        return min(3 * host_s + 4e-3 if self._order == TRACE else 2 * host_s + 5e-4, _LONGEST_LEAD_S)

    def _obey(self, order: bytes) -> None:
        if order == self._order:
            return
        if self._order != REST:
            self._reply()
        self._order = order
        if order == TRACE:
            torch.cuda.synchronize()
            self._profiler = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])
            self._profiler.start()

    def _reply(self) -> None:
        scratch = self._folder / f"{os.getpid()}.json"
        try:
            reply = self._recording(scratch)
        except Exception:  # noqa: BLE001 (the server must outlive a failed recording)
            reply = {"error": traceback.format_exc()}
        self._steps, self._profiler = [], None
        if not torch.distributed.is_initialized() or torch.distributed.get_rank() == 0:
            scratch.write_text(json.dumps(reply))
            scratch.replace(self._folder / REPLY)

    def _recording(self, scratch: Path) -> dict[str, Any]:
        torch.cuda.synchronize()
        steps = [
            {
                "tokens": step.tokens,
                "requests": step.requests,
                "gpu_us": 1e3 * step.start.elapsed_time(step.end),
                "host_us": 1e6 * step.host_s,
                "host_was_ahead": step.host_was_ahead,
            }
            for step in self._steps
        ]
        kernels = []
        if self._profiler is not None:
            self._profiler.stop()
            self._profiler.export_chrome_trace(str(scratch))
            kernels = [
                [event["ts"], event["dur"], event["args"].get("stream", 0), event["name"][:240]]
                for event in json.loads(scratch.read_text())["traceEvents"]
                if event.get("cat") in {"kernel", "gpu_memset", "gpu_memcpy"}
            ]
        return {"device": torch.cuda.get_device_name(), "steps": steps, "kernels": sorted(kernels)}


def _event_now() -> Any:
    event = torch.cuda.Event(enable_timing=True)
    event.record()
    return event
