"""A suite's command line, and its run from start to end."""

import argparse
import itertools
import os
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import moegen
from bench.harness import report
from bench.harness.command_line import existing_file, log, make_output_folder, names_from, row_counts
from bench.harness.floor import add_floors
from bench.harness.results import Results, begin, save
from bench.harness.runner import Runner
from bench.harness.session import Session
from bench.harness.suite import Cell, Suite
from bench.harness.warmup import run_in_parallel
from bench.harness.worker import Worker, WorkerLostError


def _parse_arguments(suite: Suite, argv: Sequence[str] | None) -> tuple[argparse.Namespace, list[Cell]]:
    parser = argparse.ArgumentParser(
        f"python3 -m bench.{suite.name}",
        description=f"{suite.title}: times the moegen package that Python imports, beside the installed peers.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    option = parser.add_argument
    option("--output", type=Path, default="build/bench", help="folder for the results")
    option("--only", type=names_from(suite.groups), default=",".join(suite.groups), help="groups of cells")
    option("--rows", type=row_counts, help="row counts, in place of all the usual ones")
    if suite.add_options:
        suite.add_options(parser)
    if suite.has_floor:
        option("--tool", type=existing_file, default="build/bin/moe-gen", help="moe-gen's tool, which times the floor")
    option("--jobs", type=int, default=min(len(os.sched_getaffinity(0)), 16), help="compiling processes; 0 for none")
    option("--timeout", type=float, default=90.0, help="seconds allowed for compiling, and for any one measurement")
    sides = parser.add_mutually_exclusive_group()
    sides.add_argument("--ours-only", action="store_true", help="time no peers")
    sides.add_argument("--peers-only", action="store_true", help="time only peers")
    options = parser.parse_args(argv)

    cells = [cell for cell in suite.cells(options) if cell.group in options.only]
    if not cells:
        parser.error("those options leave no cell")
    known_rows = sorted({cell.rows for cell in cells})
    if unknown := sorted(set(options.rows or ()) - set(known_rows)):
        parser.error(f"no cell has {unknown[0]} rows; those groups have {','.join(map(str, known_rows))}")
    make_output_folder(parser, options.output)
    return options, [cell for cell in cells if options.rows is None or cell.rows in options.rows]


def _measure(suite: Suite, cells: list[Cell], options: argparse.Namespace, worker: Worker, path: Path) -> Results:
    results = begin(suite.name, worker.call(Session.environment))
    runner = Runner(worker, with_ours=not options.peers_only, with_peers=not options.ours_only)
    log(f"compiling for {results['environment']['device']}")
    run_in_parallel(runner.warmup_tasks(cells), options.jobs, options.timeout)
    log("timing; microseconds as ours / the fastest peer, by rows")
    for (group, label), members in itertools.groupby(cells, lambda cell: (cell.group, cell.label)):
        series = list(members)
        timed = [result for result in map(runner.run, series) if result["timings"]]
        if timed and (spec := series[0].floor_spec()) is not None:
            add_floors(timed, options.tool, spec, options.timeout)
        results["cells"] += timed
        results["parts"] = runner.parts(cells)
        results["finished"] = series[-1] is cells[-1]
        save(results, path)
        report.write_markdown(suite, results, path)
        log(f"{group}, {label}: {', '.join(map(report.ours_and_peer, timed))}")
    return results


def run(suite: Suite, argv: Sequence[str] | None = None) -> int:
    """The exit status: 1 if the run does not count or misses a target, and 2 if it cannot start."""
    options, cells = _parse_arguments(suite, argv)
    path = options.output / f"{suite.file_stem or suite.name}.json"
    log(f"moe-gen is the package in {Path(moegen.__file__).parent}")
    try:
        with closing(Worker(Session, options.timeout)) as worker:
            results = _measure(suite, cells, options, worker, path)
    except WorkerLostError as error:
        print(f"bench: cannot start: {error}", file=sys.stderr)
        return 2
    report.publish(suite, results, path)
    return 1 if report.verdicts(suite, results) else 0
