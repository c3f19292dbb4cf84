"""Fills the on-disk compile caches in parallel, before anything is timed."""

import functools
import time
from collections.abc import Callable, Sequence
from multiprocessing.sharedctypes import Synchronized
from pathlib import Path

import torch

from bench.contender import Contender
from bench.inputs import make_inputs
from bench.session import contenders_for, is_device_usable
from bench.worker import PROCESSES
from bench.workloads import Sweep

Task = Callable[[], None]


def warm_caches(sweeps: Sequence[Sweep], library: Path, jobs: int, timeout_s: float) -> None:
    tasks = [
        functools.partial(_launch_each_cell, sweep, contender)
        for sweep in sweeps
        if sweep.logits == "normal"
        for contender in contenders_for(sweep.model, library)
    ]
    run_in_parallel(tasks, jobs, timeout_s)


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


def _launch_each_cell(sweep: Sweep, contender: Contender) -> None:
    # Triton specialises only on whether the row count is 1 or a multiple of 16; the smallest of each kind will do.
    cells = sorted(sweep.cells(), key=lambda cell: -cell.rows)
    for cell in {(cell.rows == 1, cell.rows % 16 == 0): cell for cell in cells}.values():
        inputs = make_inputs(cell, cold_bytes=0)
        with contender.bind(cell, inputs.bias) as launch:
            launch(inputs.logit_buffers[0])
    torch.cuda.synchronize()
