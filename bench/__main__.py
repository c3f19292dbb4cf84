"""Times moe-gen's routers beside the installed peers, and writes results.json, results.md and results.svg."""

import argparse
import os
import sys
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from bench import report, results, summary
from bench.runner import Runner
from bench.session import Session
from bench.warmup import warm_caches
from bench.worker import Worker, WorkerLostError
from bench.workloads import DTYPES, MODELS, ROW_COUNTS, plan_sweeps

STARTED = time.monotonic()


def _names_from(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = list(dict.fromkeys(text.split(",")))
        for name in names:
            if name not in known:
                raise argparse.ArgumentTypeError(f"'{name}' is not one of {', '.join(known)}")
        return names

    return parse


def _row_counts(text: str) -> list[int]:
    if not all(part.isdecimal() and int(part) > 0 for part in text.split(",")):
        raise argparse.ArgumentTypeError(f"'{text}' is not a list of positive integers")
    return sorted({int(part) for part in text.split(",")})


def _existing_file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"no file '{text}'")
    return Path(text)


def _parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python3 -m bench", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    option = parser.add_argument
    option("--library", type=_existing_file, default="build/lib/libmoegen.so", help="moe-gen's shared library")
    option("--tool", type=_existing_file, default="build/bin/moe-gen", help="moe-gen's tool, which times the floor")
    option("--models", type=_names_from(MODELS), default=",".join(MODELS), help="models and shapes")
    option("--dtypes", type=_names_from(DTYPES), default=",".join(DTYPES), help="types of the logits")
    option("--rows", type=_row_counts, default=",".join(map(str, ROW_COUNTS)), help="row counts")
    option("--output", type=Path, default="build/bench", help="folder for the results")
    option("--jobs", type=int, default=min(len(os.sched_getaffinity(0)), 16), help="compiling processes; 0 for none")
    option("--timeout", type=float, default=90.0, help="seconds allowed for compiling, and for any one measurement")
    return parser.parse_args(argv)


def _log(message: str) -> None:
    print(f"[{time.monotonic() - STARTED:5.1f} s] {message}", file=sys.stderr, flush=True)


def _run(options: argparse.Namespace, worker: Worker) -> results.Results:
    run: results.Results = {
        "version": results.FORMAT_VERSION,
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "environment": worker.call(Session.environment),
        "finished": False,
        "cells": [],
    }
    sweeps = plan_sweeps([MODELS[name] for name in options.models], options.dtypes, options.rows)
    _log(f"compiling for {run['environment']['device']}")
    warm_caches(sweeps, options.library, options.jobs, options.timeout)
    _log(f"timing; microseconds as moe-gen/fastest peer at {', '.join(map(str, options.rows))} rows")
    runner = Runner(worker, options.library, options.tool, options.timeout)
    for sweep in sweeps:
        cells = runner.run(sweep)
        run["cells"] += cells
        run["finished"] = sweep is sweeps[-1]
        results.save(run, options.output / "results.json")
        times = (f"{report.number(summary.ours(cell))}/{report.number(summary.peer(cell))}" for cell in cells)
        _log(f"{report.cell_label(cells[0])} {sweep.dtype}: {' '.join(times)}")
    return run


def main(argv: Sequence[str] | None = None) -> int:
    options = _parse_arguments(argv)
    options.output.mkdir(parents=True, exist_ok=True)
    try:
        with closing(Worker(options.library, options.timeout)) as worker:
            run = _run(options, worker)
    except WorkerLostError as error:
        print(f"bench: cannot start: {error}", file=sys.stderr)
        return 2
    report.publish(run, options.output / "results.json")
    return 1 if summary.disqualifications(run) else 0


if __name__ == "__main__":
    sys.exit(main())
