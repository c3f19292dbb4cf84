"""Times what fused features and sampling add to a plain router, and writes features.json and features.md."""

import argparse
import ctypes
import functools
import json
import statistics
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path

import torch

from bench import timing
from bench.c_api import Library
from bench.contender import Routes
from bench.feature_routers import Counted, Plain, Replicated, Sampled, check_draws, zipf
from bench.inputs import DEVICE, Inputs, make_inputs
from bench.results import FORMAT_VERSION, describe_error
from bench.session import L2_MULTIPLE
from bench.workloads import MODELS, Cell, Model

ROW_COUNTS = (128, 16384)
# Plain comes first: the others are checked against it.
VARIANTS: dict[Model, tuple[type[Plain], ...]] = {
    MODELS["deepseek-v3"]: (Plain, Counted, Replicated, Sampled),
    MODELS["qwen3"]: (Plain, Sampled),
}
CELLS = [Cell(model, "f32", rows) for model in VARIANTS for rows in ROW_COUNTS]
MULTINOMIAL = "torch.multinomial"
GRAPH = "CUDA graph"
EVENTS = "events"


@dataclass
class Measurement:
    """Has either the times, in microseconds a launch, or an error."""

    model: str
    rows: int
    variant: str
    method: str
    median_us: float | None = None
    ratio_to_plain: float | None = None
    replays_us: list[float] | None = None
    error: str | None = None


class Report:
    """Is written out after each measurement, so that a crash loses only what follows it."""

    def __init__(self, folder: Path, environment: dict[str, str]) -> None:
        self._folder = folder
        self._environment = environment
        self.measurements: list[Measurement] = []

    def measure(self, cell: Cell, variant: str, method: str, check_and_time: Callable[[], list[float]]) -> None:
        result = Measurement(cell.model.name, cell.rows, variant, method)
        self.measurements.append(result)
        try:
            replays = check_and_time()
        except Exception as error:  # noqa: BLE001 - it goes into the report
            result.error = describe_error(error)
        else:
            result.median_us = round(statistics.median(replays), 4)
            result.replays_us = [round(replay, 4) for replay in replays]
            plain = next(m for m in self.measurements if (m.model, m.rows) == (result.model, result.rows))
            if plain.median_us:
                result.ratio_to_plain = round(result.median_us / plain.median_us, 3)
        document = {"version": FORMAT_VERSION, **self._environment, "timings": [asdict(m) for m in self.measurements]}
        (self._folder / "features.json").write_text(json.dumps(document) + "\n")
        (self._folder / "features.md").write_text(self.markdown())

    def markdown(self) -> str:
        lines = [
            f"{self._environment['device']}; f32 logits, `constant_tables`; median microseconds a launch.",
            "",
            "| model | rows | router | timed by | µs | over plain |",
            "|---|--:|---|---|--:|--:|",
        ]
        for m in sorted(self.measurements, key=lambda m: (m.model, m.rows)):
            time = f"failed: {m.error}".replace("|", "/") if m.median_us is None else f"{m.median_us:.2f}"
            ratio = "" if m.ratio_to_plain is None else f"{m.ratio_to_plain:.2f}x"
            lines.append(f"| {m.model} | {m.rows} | {m.variant} | {m.method} | {time} | {ratio} |")
        return "\n".join(lines) + "\n"


class RouterTimer:
    def __init__(self, library: Library) -> None:
        self._library = library
        cold_bytes = L2_MULTIPLE * torch.cuda.get_device_properties().L2_cache_size
        self._l2_evictor = torch.zeros(cold_bytes // torch.float32.itemsize, device=DEVICE)
        # Compiling is most of the run, and it releases the GIL.
        with ThreadPoolExecutor() as pool:
            self._routers: dict[tuple[Model, type[Plain]], Future[ctypes.c_void_p]] = {
                (model, variant): pool.submit(library.prepare, variant.spec(model), torch.cuda.current_device())
                for model, variants in VARIANTS.items()
                for variant in variants
            }

    def measure(self, cell: Cell, report: Report) -> None:
        inputs = make_inputs(cell, self._l2_evictor.nbytes)
        bound: dict[type[Plain], Plain] = {}
        for variant in VARIANTS[cell.model]:
            report.measure(cell, variant.label, GRAPH, functools.partial(self._time, variant, cell, inputs, bound))

    def _time(self, variant: type[Plain], cell: Cell, inputs: Inputs, bound: dict[type[Plain], Plain]) -> list[float]:
        router = bound[variant] = variant(self._library, self._routers[cell.model, variant].result(), cell, inputs)
        # With constant_tables, the bias must be complete before the first launch.
        torch.cuda.synchronize()
        router.launch(inputs.logit_buffers[-1])
        torch.cuda.synchronize()
        graph, _ = timing.capture(router.launch, inputs.logit_buffers)
        router.check(graph.replay, bound[Plain])
        return timing.time_replays(graph, self._l2_evictor if inputs.needs_eviction else None)


def _time_multinomial(cell: Cell, method: str) -> list[float]:
    distribution = zipf(cell.model.experts)
    rows = distribution.expand(cell.rows, -1)

    def launch(probabilities: torch.Tensor) -> Routes:
        return probabilities, torch.multinomial(probabilities, cell.model.top_k, replacement=False)

    check_draws(launch(rows)[1], distribution)
    torch.cuda.synchronize()
    if method == EVENTS:
        return timing.time_launches(launch, rows)
    graph, (_, ids) = timing.capture(launch, [rows])
    ids.fill_(-1)
    graph.replay()
    check_draws(ids, distribution)
    return timing.time_replays(graph, None)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "python3 -m bench.features", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--library", type=Path, default="build/lib/libmoegen.so", help="moe-gen's shared library")
    parser.add_argument("--output", type=Path, default="build/bench", help="folder for the results")
    options = parser.parse_args(argv)
    if not options.library.is_file():
        parser.error(f"no file '{options.library}'")
    if not torch.cuda.is_available():
        parser.error("torch finds no GPU")
    options.output.mkdir(parents=True, exist_ok=True)

    # The default stream cannot be captured.
    torch.cuda.set_stream(torch.cuda.Stream())  # type: ignore[no-untyped-call, unused-ignore]
    torch.manual_seed(0)
    library = Library(options.library)
    environment = {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "device": torch.cuda.get_device_name(),
        "moe-gen": library.version(),
        "torch": str(torch.__version__),
    }
    report = Report(options.output, environment)
    timer = RouterTimer(library)
    for cell in CELLS:
        timer.measure(cell, report)
    failed = any(measurement.error for measurement in report.measurements)
    # Its capture comes last of all, since one that fails can leave torch unusable.
    for method in (EVENTS, GRAPH):
        for cell in CELLS:
            report.measure(cell, MULTINOMIAL, method, functools.partial(_time_multinomial, cell, method))
    print(report.markdown(), end="")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
