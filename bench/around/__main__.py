"""Times moe-gen's gate, sort and activations beside the installed peers, and writes around.json and around.md."""

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from bench.around import report
from bench.around.results import Results
from bench.around.runner import Runner
from bench.around.session import Session
from bench.around.workloads import GROUPS, Case, Chain, is_headline
from bench.command_line import log, names_from, row_counts
from bench.results import FORMAT_VERSION, MOEGEN, save
from bench.warmup import run_in_parallel
from bench.worker import Worker, WorkerLostError


def _parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python3 -m bench.around", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    option = parser.add_argument
    option("--library", type=Path, default="build/lib/libmoegen.so", help="moe-gen's shared library")
    option("--output", type=Path, default="build/bench", help="folder for the results")
    option("--only", type=names_from(GROUPS), default=",".join(GROUPS), help="groups of cases")
    option("--rows", type=row_counts, help="keep only the cases with these row counts")
    option("--jobs", type=int, default=min(len(os.sched_getaffinity(0)), 16), help="compiling processes; 0 for none")
    option("--timeout", type=float, default=45.0, help="seconds allowed for compiling, and for any one measurement")
    sides = parser.add_mutually_exclusive_group()
    sides.add_argument("--ours-only", action="store_true", help="time no peers")
    sides.add_argument("--peers-only", action="store_true", help="time only peers, which needs no library")
    options = parser.parse_args(argv)
    if options.peers_only:
        options.library = None
    elif not options.library.is_file():
        parser.error(f"no file '{options.library}'")
    options.groups = {
        group: [case for case in GROUPS[group] if options.rows is None or case.rows in options.rows]
        for group in options.only
    }
    if not any(options.groups.values()):
        parser.error("those groups have no case with those row counts")
    return options


def _run(options: argparse.Namespace, worker: Worker) -> Results:
    run: Results = {
        "version": FORMAT_VERSION,
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "environment": worker.call(Session.environment),
        "finished": False,
        "cases": [],
        "parts": [],
    }
    groups: dict[str, list[Case]] = options.groups
    cases = [case for members in groups.values() for case in members]
    runner = Runner(worker, options.library, with_peers=not options.ours_only)
    log(f"compiling for {run['environment']['device']}")
    run_in_parallel(runner.warmup_tasks(cases), options.jobs, options.timeout)
    for group, members in groups.items():
        log(f"timing {group}")
        for case in members:
            if timings := runner.run(case):
                headline = is_headline(group, case)
                run["cases"].append(
                    {"group": group, "label": case.label, "rows": case.rows, "headline": headline, "timings": timings}
                )
        run["parts"] = [
            {
                "group": "+".join(part.stages),
                "label": part.label,
                "rows": part.rows,
                "headline": False,
                "timings": [timing for _, timing in entries],
            }
            for part, entries in runner.peer_entries.items()
            if isinstance(part, Chain) and part not in cases
        ]
        run["finished"] = group == options.only[-1]
        save(run, options.output / "around.json")
        (options.output / "around.md").write_text(report.render_markdown(run))
    log("done")
    return run


def main(argv: Sequence[str] | None = None) -> int:
    options = _parse_arguments(argv)
    options.output.mkdir(parents=True, exist_ok=True)
    try:
        with closing(Worker(lambda: Session(options.library), options.timeout)) as worker:
            run = _run(options, worker)
    except WorkerLostError as error:
        print(f"bench.around: cannot start: {error}", file=sys.stderr)
        return 2
    print(report.render_summary(run))
    for failure in report.list_failures(run):
        print(failure, file=sys.stderr)
    timings = (timing for case in run["cases"] for timing in case["timings"])
    return 1 if any(timing["name"] == MOEGEN and "error" in timing for timing in timings) else 0


if __name__ == "__main__":
    sys.exit(main())
