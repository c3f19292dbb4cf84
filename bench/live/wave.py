"""Starts a wave's servers side by side, and measures them one at a time. A server that fails is dropped alone."""

import functools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from bench.harness.command_line import log
from bench.live import inside, measure, results
from bench.live.plan import Job, Workload
from bench.live.results import Result, size_name
from bench.live.server import FAILURES, Server

# What the trace takes, for a wave and for each of its servers. Later rounds give way to it near the deadline.
_TRACE_S, _TRACE_EACH_S = 8.0, 1.5


@dataclass(frozen=True)
class Settings:
    workload: Workload
    output: Path
    scratch: Path
    pythons: Mapping[str, str]
    engine_arguments: Mapping[str, Sequence[str]]
    deadline: float
    start_timeout_s: float
    timeout_s: float
    then: str | None = None


def new_result(job: Job, workload: Workload) -> Result:
    sizes = [*((batch, batch) for batch in workload.batches), (workload.prefill, 1)]
    return {
        "name": job.name,
        "group": job.group,
        "engine": job.engine,
        "mode": job.mode,
        "is_eager": job.is_eager,
        "config": job.config,
        "sizes": {size_name(*size): size for size in sizes},
        "rounds": [],
    }


class Wave:
    def __init__(self, jobs: Sequence[Job], settings: Settings, ports: Iterator[int]) -> None:
        self._settings, self._workload = settings, settings.workload
        self._servers = [
            Server(job, settings.scratch / job.name, results.log_path(settings.output, job.name), next(ports))
            for job in jobs
        ]
        self._results = {server: new_result(server.job, settings.workload) for server in self._servers}

    def run(self) -> None:
        try:
            self._start_all()
            self._time_all()
            self._trace_all()
            if command := self._settings.then:
                for server in self._live():
                    self._attempt(lambda server: measure.run_command(server, command, self._results[server]), server)
        finally:
            for server in self._servers:
                server.stop()

    def _live(self) -> list[Server]:
        """Those that are still to be measured."""
        return [each for each in self._servers if each.job.mode != "check" and "error" not in self._results[each]]

    def _attempt(self, action: Callable[[Server], None], server: Server, timeout_s: float | None = None) -> None:
        result = self._results[server]
        server.deadline = min(self._settings.deadline, time.monotonic() + (timeout_s or self._settings.timeout_s))
        try:
            action(server)
        except FAILURES as error:
            result["error"] = str(error) or type(error).__name__
            server.stop()
            log("\n    ".join([f"{server.job.name} failed: {result['error']}", *results.error_lines(server.log)]))
        results.save(self._settings.output, result)

    def _together(
        self, action: Callable[[Server], None], servers: Sequence[Server], timeout_s: float | None = None
    ) -> None:
        pool = ThreadPoolExecutor(max(1, len(servers)))
        try:
            list(pool.map(lambda server: self._attempt(action, server, timeout_s), servers))
        finally:
            # After an interrupt, the threads end only once their servers are stopped.
            pool.shutdown(wait=False)

    def _trace_s(self) -> float:
        return _TRACE_S + _TRACE_EACH_S * len(self._live())

    def _start_all(self) -> None:
        log(f"starting {', '.join(server.job.name for server in self._servers)}")
        # One server that hangs must leave the others the time to be traced.
        left = self._settings.deadline - time.monotonic()
        self._together(
            self._start, self._servers, min(self._settings.start_timeout_s, max(left - self._trace_s(), left / 2))
        )

    def _start(self, server: Server) -> None:
        job, result, began = server.job, self._results[server], time.monotonic()
        python, more = self._settings.pythons[job.engine], self._settings.engine_arguments[job.engine]
        result["command"], environment = server.command(python, self._workload, more)
        server.start(result["command"], environment)
        server.wait_until(server.is_healthy, "it to start")
        result["start_s"] = time.monotonic() - began
        if job.mode == "check":
            measure.check(server, self._workload)
            server.stop()
        else:
            measure.warm_up(server, self._workload)
        log(f"{job.name} started in {result['start_s']:.0f} s, and is {'done' if job.mode == 'check' else 'warm'}")

    def _time_all(self) -> None:
        round_s = 0.0
        for seed in range(self._workload.rounds):
            began = time.monotonic()
            if not self._live() or began + round_s + self._trace_s() > self._settings.deadline:
                break
            log(f"round {seed + 1}")
            # The order turns round, so that a drift of the clocks favours no mode.
            for server in self._live()[:: -1 if seed % 2 else 1]:
                result = self._results[server]
                self._attempt(
                    functools.partial(measure.time_round, workload=self._workload, result=result, seed=seed), server
                )
            round_s = time.monotonic() - began

    def _trace_all(self) -> None:
        """Comes last, since a process stays slower once it has been profiled."""

        def keep_trace(server: Server) -> None:
            self._results[server]["trace"] = server.take_recording()

        if self._live():
            log("tracing")
        self._together(lambda server: server.order(inside.TRACE), self._live())
        for server in self._live():
            self._attempt(lambda server: measure.run_traced_steps(server, self._workload), server)
        self._together(keep_trace, self._live())
