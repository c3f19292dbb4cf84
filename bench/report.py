"""Writes the Markdown table and the SVG plot beside a results file, and prints the summary. Needs no GPU or torch."""

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from bench import summary
from bench.results import CONSTANT_TABLES, DEFAULTS, HEURISTIC, MOEGEN, PDL_OFF, CellResult, Results, load
from bench.summary import floor, moegen_variant, ours, peer, ratio, speedup
from bench.workloads import HEADLINE_CELL_COUNT, PREFILL_ROWS, ROW_COUNTS

OVER_FLOOR = ratio(ours, floor)
HEURISTIC_OVER_TUNED = ratio(moegen_variant(HEURISTIC), moegen_variant(CONSTANT_TABLES))
MEANS = {
    "**fastest peer / ours**": speedup,
    "fastest peer / defaults": ratio(peer, moegen_variant(DEFAULTS)),
    "fastest peer / PDL off": ratio(peer, moegen_variant(PDL_OFF)),
    "fastest peer / floor": ratio(peer, floor),
    "ours / floor": OVER_FLOOR,
    "heuristic / tuned": HEURISTIC_OVER_TUNED,
}
CELL_COLUMNS = {
    "floor": floor,
    "ours": ours,
    **{variant: moegen_variant(variant) for variant in (DEFAULTS, PDL_OFF, HEURISTIC)},
    "peer": peer,
    "peer / ours": speedup,
}
FAILURES_PRINTED = 12


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def cell_label(cell: CellResult) -> str:
    return cell["model"] if cell["logits"] == "normal" else f"{cell['model']} ({cell['logits']})"


def _place(cell: CellResult) -> str:
    return f"{cell_label(cell)}, {cell['dtype']}, {cell['rows']} rows"


def table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *lines))


def _means_table(cells: Sequence[CellResult]) -> str:
    bands = {
        "decode": [cell for cell in cells if cell["rows"] < PREFILL_ROWS],
        "prefill": [cell for cell in cells if cell["rows"] >= PREFILL_ROWS],
    }
    for cell in cells:
        bands.setdefault(str(cell["rows"]), []).append(cell)
    peers = sorted({timing["name"] for cell in cells for timing in cell["timings"]} - {MOEGEN})
    figures = MEANS | {f"{name} / ours": ratio(summary.named_peer(name), ours) for name in peers}
    lines = (
        [label, *(number(summary.geometric_mean(figure, band)) for band in bands.values())]
        for label, figure in figures.items()
    )
    return table(["geometric mean, by rows", *bands], lines)


def _extremes(results: Results) -> str:
    cells = summary.headline_cells(results)
    extras = [cell for cell in results["cells"] if not cell["headline"]]
    largest = [cell for cell in cells if cell["dtype"] == "f32" and cell["rows"] == ROW_COUNTS[-1]]
    worst = {
        "Fastest peer / ours": (speedup, cells, 0),
        f"Ours / floor, f32 at {ROW_COUNTS[-1]} rows": (OVER_FLOOR, largest, -1),
        "Heuristic / tuned": (HEURISTIC_OVER_TUNED, cells, -1),
        "Fastest peer / ours, awkward shapes": (speedup, [cell for cell in extras if cell["logits"] == "normal"], 0),
        "Fastest peer / ours, all logits tied": (speedup, [cell for cell in extras if cell["logits"] == "ties"], 0),
    }
    lines = []
    for label, (figure, among, worst_end) in worst.items():
        if ranking := summary.ranked(figure, among):
            value, cell = ranking[worst_end]
            mean = summary.geometric_mean(figure, among)
            lines.append(f"- {label}: mean {number(mean)}, worst {number(value)} ({_place(cell)}).")
    return "\n".join(lines)


def render_summary(results: Results) -> str:
    environment = results["environment"]
    versions = ", ".join(f"{name} {version}" for name, version in environment["versions"].items())
    cells = summary.headline_cells(results)
    compared = len(summary.ranked(speedup, cells))
    parts = [
        f"{environment['device']}, {results['date'][:10]}; {versions}.",
        (
            f"The means cover {compared} cells, of {HEADLINE_CELL_COUNT} in a full run; a single peer's cover those "
            f"it supports. Decode is below {PREFILL_ROWS} rows, and prefill from there on. Ours is the better of "
            "`constant_tables` with PDL on and off."
        ),
        _means_table(cells) if cells else "",
        _extremes(results),
        "" if results["finished"] else "**The run was cut short.**",
        *(f"**THIS RUN DOES NOT COUNT: {reason}.**" for reason in summary.disqualifications(results)),
    ]
    return "\n\n".join(filter(None, parts))


def list_failures(results: Results) -> list[str]:
    """One line for each contender and kind of error."""
    failures: defaultdict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
    for cell in results["cells"]:
        errors = [(t["name"], f"{_place(cell)}, {t['variant']}", t["error"]) for t in cell["timings"] if "error" in t]
        if "floor_error" in cell:
            errors.append(("floor", _place(cell), cell["floor_error"]))
        for name, place, error in errors:
            failures[name, "".join(filter(str.isalpha, error))].append((place, error))
    return [
        f"- {name} left out {len(cases)} times, first at {cases[0][0]}: {cases[0][1]}"
        for (name, _), cases in failures.items()
    ]


def _cell_line(cell: CellResult) -> list[str]:
    fastest = summary.fastest_peer(cell)
    return [
        cell_label(cell) + ("" if cell["headline"] else " †"),
        f"{cell['experts']}/{cell['top_k']}",
        cell["dtype"],
        str(cell["rows"]),
        *(number(figure(cell)) for figure in CELL_COLUMNS.values()),
        "-" if fastest is None else f"{fastest['name']}, {fastest['variant']}",
    ]


def render_markdown(results: Results) -> str:
    parts = [
        "# Routing benchmark",
        render_summary(results),
        "## Cells",
        "Microseconds a launch. Cells marked † are outside the means.",
        table(["model", "E/K", "logits", "rows", *CELL_COLUMNS, "fastest peer"], map(_cell_line, results["cells"])),
    ]
    if failures := list_failures(results):
        parts += ["## Failures", "\n".join(failures)]
    return "\n\n".join(parts) + "\n"


def publish(results: Results, results_path: Path) -> None:
    results_path.with_suffix(".md").write_text(render_markdown(results), encoding="utf-8")
    try:
        # Imported late, so that the table and summary need only the standard library.
        from bench.plot import write_plot

        write_plot(results, results_path.with_suffix(".svg"))
    except (ImportError, ValueError) as error:
        print(f"bench: no plot: {error}", file=sys.stderr)
    failures = list_failures(results)
    if len(failures) > FAILURES_PRINTED:
        failures[FAILURES_PRINTED:] = [f"- More are listed in {results_path.with_suffix('.md')}."]
    print(*failures, "", render_summary(results), sep="\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python3 -m bench.report", description=__doc__)
    parser.add_argument("results", type=Path, help="the results.json of a run")
    path = parser.parse_args().results
    try:
        results = load(path)
    except (OSError, ValueError) as error:
        parser.error(f"{path}: {error}")
    publish(results, path)


if __name__ == "__main__":
    main()
