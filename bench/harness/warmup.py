"""Fills the on-disk compile caches in parallel, before anything is timed."""

import time
from collections.abc import Callable, Sequence
from multiprocessing.sharedctypes import Synchronized

from bench.harness.session import is_device_usable
from bench.harness.worker import PROCESSES

Task = Callable[[], None]


def run_in_parallel(tasks: Sequence[Task], jobs: int, timeout_s: float) -> None:
    """Whatever fails or is left over here is compiled, or reported, when its turn to be timed comes."""
    next_task = PROCESSES.Value("i", 0)
    processes = [PROCESSES.Process(target=_run_tasks, args=(tasks, next_task)) for _ in range(min(jobs, len(tasks)))]
    deadline = time.monotonic() + timeout_s
    try:
        for process in processes:
            process.start()
        for process in processes:
            process.join(max(0.0, deadline - time.monotonic()))
    finally:
        for process in processes:
            if process.is_alive():
                process.kill()
                process.join()


def _run_tasks(tasks: Sequence[Task], next_task: "Synchronized[int]") -> None:
    while True:
        with next_task.get_lock():
            index = next_task.value
            next_task.value += 1
        if index >= len(tasks):
            return
        try:
            tasks[index]()
        except Exception:  # noqa: BLE001 - peers raise all sorts, and timing reports them
            if not is_device_usable():
                return
