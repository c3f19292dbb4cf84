"""Starts models in vLLM or SGLang with and without the plugin, and prints their step times and a layer's stages."""

import argparse
import importlib.util
import math
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from bench.harness.command_line import log, names_from, row_counts
from bench.live import plan, report, results, server, shapes, wave

# The rest is for what servers take only while they start.
_USABLE_SHARE = 0.94


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive integer")
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python3 -m bench.live", description=__doc__)
    add, usual = parser.add_argument, plan.Workload()
    add(
        "models",
        nargs="*",
        metavar="MODEL[:WORD...]",
        help=f"a checkpoint's folder, a folder with only a config.json, or one of {', '.join(shapes.SHAPES)} (by "
        "default, all of those); a word is a count of layers, an engine, a mode or 'eager', for this model alone",
    )
    add("--engines", type=names_from(plan.ENGINES), help="by default, those that are installed or given a Python")
    add("--modes", type=names_from(plan.MODES), default=["off", "on"], help=f"of {', '.join(plan.MODES)}")
    add("--layers", type=_positive, help="for dummy weights; the built-in shapes have 4")
    add("--eager", action="store_true", help="serve without CUDA graphs")
    add("--batches", type=row_counts, default=usual.batches, help="the batch sizes of decoding")
    add("--prefill", type=_positive, default=usual.prefill, help="the tokens of the prefill")
    add("--steps", type=_positive, default=usual.steps, help="the steps that the client times in a round")
    add("--rounds", type=_positive, default=usual.rounds)
    for engine in plan.ENGINES:
        add(f"--{engine}-python", metavar="PROGRAM", help="the Python that has this engine; by default, this one")
        add(f"--{engine}-args", type=shlex.split, default=[], metavar="TEXT", help="more arguments for its server")
    add("--gpu-memory", type=_positive, metavar="GIB", help="what a wave may take; by default, most of what is free")
    add("--servers", type=_positive, default=max(2, os.cpu_count() or 2), help="the most that run at once")
    add("--seconds", type=_positive, default=math.inf, help="stop after so long, and keep what there is")
    add("--start-timeout", type=_positive, default=900, metavar="SECONDS", help="for a server to start and warm up")
    add("--timeout", type=_positive, default=120, metavar="SECONDS", help="for one round of one server")
    add("--then", metavar="COMMAND", help="a shell command to run for each measured server, which is at $LIVE_URL")
    add("--output", type=Path, default=Path("build/bench/live"), metavar="FOLDER")
    add("--plan", action="store_true", help="print the waves, and start nothing")
    add("--report", type=Path, metavar="FOLDER", help="print the tables of an earlier run, and start nothing")
    return parser


def _free_gpu_bytes() -> int:
    gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")[0] or "0"
    query = ["nvidia-smi", f"--id={gpu}", "--query-gpu=memory.free", "--format=csv,noheader,nounits"]
    try:
        return int(subprocess.run(query, capture_output=True, check=True).stdout) << 20
    except (OSError, ValueError, subprocess.CalledProcessError):
        raise ValueError("nvidia-smi does not tell the GPU's free memory; give --gpu-memory") from None


def _pythons(options: argparse.Namespace) -> dict[str, str]:
    pythons = {}
    for engine in plan.ENGINES:
        if given := getattr(options, f"{engine}_python"):
            if not shutil.which(given):
                raise ValueError(f"'{given}' is not a program")
            pythons[engine] = given
        elif importlib.util.find_spec(engine):
            pythons[engine] = sys.executable
    return pythons


def _waves(options: argparse.Namespace, workload: plan.Workload, installed: Sequence[str]) -> list[list[plan.Job]]:
    if os.environ.get("MOEGEN_DISTRIBUTION"):
        raise ValueError("MOEGEN_DISTRIBUTION turns the plugin on in every server; unset it")
    if workload.prefill < 64:
        raise ValueError("--prefill needs at least 64 tokens")
    engines = options.engines or installed or plan.ENGINES
    jobs = [
        job
        for text in options.models or shapes.SHAPES
        for job in plan.jobs_of(text, engines, options.modes, options.layers, options.eager)
    ]
    if missing := next((job.engine for job in jobs if job.engine not in installed and not options.plan), None):
        raise ValueError(f"{missing} is not installed here; give --{missing}-python")
    gpu_bytes = options.gpu_memory * plan.GIB if options.gpu_memory else int(_USABLE_SHARE * _free_gpu_bytes())
    return plan.pack_waves(jobs, workload, gpu_bytes, options.servers)


def _run(
    options: argparse.Namespace, workload: plan.Workload, pythons: dict[str, str], waves: list[list[plan.Job]]
) -> None:
    with tempfile.TemporaryDirectory(prefix="moegen-live-", ignore_cleanup_errors=True) as scratch:
        settings = wave.Settings(
            workload=workload,
            output=options.output,
            scratch=Path(scratch),
            pythons=pythons,
            engine_arguments={engine: getattr(options, f"{engine}_args") for engine in plan.ENGINES},
            deadline=time.monotonic() + options.seconds,
            start_timeout_s=options.start_timeout,
            timeout_s=options.timeout,
            then=options.then,
        )
        # This also replaces what an earlier run left of these jobs.
        for job in (job for jobs in waves for job in jobs):
            results.log_path(options.output, job.name).unlink(missing_ok=True)
            results.save(options.output, wave.new_result(job, workload) | {"error": "the run ended before its turn"})
        ports = server.free_ports()
        for jobs in waves:
            if time.monotonic() < settings.deadline:
                wave.Wave(jobs, settings, ports).run()


def main(arguments: Sequence[str] | None = None) -> int:
    parser = make_parser()
    options = parser.parse_intermixed_args(arguments)
    workload = plan.Workload(options.batches, options.prefill, options.steps, options.rounds)
    try:
        if options.report:
            print(report.render(options.report), end="")
            return 0
        pythons = _pythons(options)
        waves = _waves(options, workload, list(pythons))
        if options.plan:
            for jobs in waves:
                size = sum(job.gpu_bytes(workload) for job in jobs) / plan.GIB
                print(f"{size:.0f} GiB: {' '.join(job.name for job in jobs)}")
            return 0
        options.output.mkdir(parents=True, exist_ok=True)
    except (ValueError, OSError) as error:
        parser.error(str(error))
    try:
        _run(options, workload, pythons, waves)
    except KeyboardInterrupt:
        log("interrupted")
    text = report.render(options.output)
    (options.output / "report.md").write_text(text)
    print(text, end="")
    names = {job.name for jobs in waves for job in jobs}
    ours = [result for result in results.load(options.output) if result["name"] in names]
    return int(any("error" in result or not ("trace" in result or result["mode"] == "check") for result in ours))


if __name__ == "__main__":
    # The servers have sessions of their own, so only this process can stop them.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    raise SystemExit(main())
