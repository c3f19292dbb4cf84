"""Times moe-gen's routers beside the installed peers, and writes results.json, results.md and results.svg."""

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from bench import report, results, summary
from bench.command_line import existing_file, log, names_from, row_counts
from bench.runner import Runner
from bench.session import Session
from bench.warmup import warm_caches
from bench.worker import Worker, WorkerLostError
from bench.workloads import DTYPES, MODELS, ROW_COUNTS, plan_sweeps


def _parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python3 -m bench", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    option = parser.add_argument
    option("--library", type=existing_file, default="build/lib/libmoegen.so", help="moe-gen's shared library")
    option("--tool", type=existing_file, default="build/bin/moe-gen", help="moe-gen's tool, which times the floor")
    option("--models", type=names_from(MODELS), default=",".join(MODELS), help="models and shapes")
    option("--dtypes", type=names_from(DTYPES), default=",".join(DTYPES), help="types of the logits")
    option("--rows", type=row_counts, default=",".join(map(str, ROW_COUNTS)), help="row counts")
    option("--output", type=Path, default="build/bench", help="folder for the results")
    option("--jobs", type=int, default=min(len(os.sched_getaffinity(0)), 16), help="compiling processes; 0 for none")
    option("--timeout", type=float, default=90.0, help="seconds allowed for compiling, and for any one measurement")
    return parser.parse_args(argv)


def _run(options: argparse.Namespace, worker: Worker) -> results.Results:
    run: results.Results = {
        "version": results.FORMAT_VERSION,
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "environment": worker.call(Session.environment),
        "finished": False,
        "cells": [],
    }
    sweeps = plan_sweeps([MODELS[name] for name in options.models], options.dtypes, options.rows)
    log(f"compiling for {run['environment']['device']}")
    warm_caches(sweeps, options.library, options.jobs, options.timeout)
    log(f"timing; microseconds as moe-gen/fastest peer at {', '.join(map(str, options.rows))} rows")
    runner = Runner(worker, options.library, options.tool, options.timeout)
    for sweep in sweeps:
        cells = runner.run(sweep)
        run["cells"] += cells
        run["finished"] = sweep is sweeps[-1]
        results.save(run, options.output / "results.json")
        times = (f"{report.number(summary.ours(cell))}/{report.number(summary.peer(cell))}" for cell in cells)
        log(f"{report.cell_label(cells[0])} {sweep.dtype}: {' '.join(times)}")
    return run


def main(argv: Sequence[str] | None = None) -> int:
    options = _parse_arguments(argv)
    options.output.mkdir(parents=True, exist_ok=True)
    try:
        with closing(Worker(lambda: Session(options.library), options.timeout)) as worker:
            run = _run(options, worker)
    except WorkerLostError as error:
        print(f"bench: cannot start: {error}", file=sys.stderr)
        return 2
    report.publish(run, options.output / "results.json")
    return 1 if summary.disqualifications(run) else 0


if __name__ == "__main__":
    sys.exit(main())
