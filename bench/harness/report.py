"""Renders any suite's results as Markdown."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from bench.harness import figures
from bench.harness.figures import Figure, floor, is_peer, moegen_variant, ours, peer, speedup
from bench.harness.results import CellResult, Results
from bench.harness.suite import Suite
from moegen._text import counted

FAILURES_PRINTED = 12


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def place(cell: CellResult) -> str:
    return f"{cell['group']}, {cell['label']}, {counted(cell['rows'], 'row')}"


def table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *lines))


def ours_and_peer(cell: CellResult) -> str:
    return number(ours(cell)) + ("" if peer(cell) is None else f" / {number(peer(cell))}")


def overviews(results: Results) -> list[str]:
    """A table for each group."""
    sections = ["Each cell is ours / the fastest peer, in microseconds, by rows."]
    for group, cells in figures.by_group(results["cells"]).items():
        row_counts = sorted({cell["rows"] for cell in cells})
        texts: dict[str, dict[int, str]] = defaultdict(dict)
        for cell in cells:
            texts[cell["label"]][cell["rows"]] = ours_and_peer(cell)
        lines = ([label, *(by_rows.get(rows, "") for rows in row_counts)] for label, by_rows in texts.items())
        sections.append(table([group, *map(str, row_counts)], lines))
    return sections


def mean_and_worst(label: str, figure: Figure, cells: Sequence[CellResult], higher_is_better: bool = True) -> str:
    """An item of a list, or nothing if no cell has the figure."""
    if not (ranking := figures.ranked(figure, cells)):
        return ""
    value, cell = ranking[0 if higher_is_better else -1]
    return f"- {label}: mean {number(figures.geometric_mean(figure, cells))}, worst {number(value)} ({place(cell)})."


def verdicts(suite: Suite, results: Results) -> list[str]:
    """Why the command fails, if it does."""
    missed = suite.missed_targets(results) if suite.missed_targets else []
    return [f"**THIS RUN DOES NOT COUNT: {reason}.**" for reason in figures.disqualifications(results)] + [
        f"**Missed: {target}.**" for target in missed
    ]


def render_summary(suite: Suite, results: Results) -> str:
    environment = results["environment"]
    versions = ", ".join(f"{name} {version}" for name, version in environment["versions"].items())
    sections = [
        f"{environment['device']}, {results['date'][:10]}; {versions}.",
        *suite.summarise(results),
        "" if results["finished"] else "**The run was cut short.**",
        *verdicts(suite, results),
    ]
    return "\n\n".join(filter(None, sections))


def list_failures(results: Results) -> list[str]:
    """One line for each contender and kind of error, ours first."""
    failures: defaultdict[tuple[bool, str, str], list[str]] = defaultdict(list)
    for cell in results["cells"] + results["parts"]:
        errors = [(is_peer(t), t["name"], f", {t['variant']}", t["error"]) for t in cell["timings"] if "error" in t]
        if "floor_error" in cell:
            errors.append((False, "floor", "", cell["floor_error"]))
        for of_peer, name, variant, error in errors:
            failures[of_peer, name, "".join(filter(str.isalpha, error))].append(f"{place(cell)}{variant}: {error}")
    return [
        f"- {name} left out {counted(len(cases), 'time')}, first at {cases[0]}"
        for (_, name, _), cases in sorted(failures.items())
    ]


def _every_time(cells: Sequence[CellResult]) -> str:
    variants = (timing["variant"] for cell in cells for timing in cell["timings"] if not is_peer(timing))
    columns = {
        "floor": floor,
        **{name: moegen_variant(name) for name in variants},
        "peer": peer,
        "peer / ours": speedup,
    }
    columns = {name: figure for name, figure in columns.items() if figures.ranked(figure, cells)}

    def line(cell: CellResult) -> list[str]:
        fastest = figures.fastest_peer(cell)
        return [
            cell["label"],
            str(cell["rows"]),
            *(number(figure(cell)) for figure in columns.values()),
            "-" if fastest is None else f"{fastest['name']} ({fastest['variant']})",
        ]

    return table(["cell", "rows", *columns, "fastest peer"], map(line, cells))


def write_markdown(suite: Suite, results: Results, results_path: Path) -> None:
    sections = [f"# {suite.title}", render_summary(suite, results), "## Cells", "Microseconds a launch."]
    for group, cells in figures.by_group(results["cells"]).items():
        sections += [f"### {group}", _every_time(cells)]
    if failures := list_failures(results):
        sections += ["## Failures", "\n".join(failures)]
    results_path.with_suffix(".md").write_text("\n\n".join(sections) + "\n", encoding="utf-8")


def publish(suite: Suite, results: Results, results_path: Path) -> None:
    """Writes the tables and any plot beside the results file, and prints the summary."""
    write_markdown(suite, results, results_path)
    if suite.write_plot:
        try:
            suite.write_plot(results, results_path.with_suffix(".svg"))
        except (ImportError, ValueError) as error:
            print(f"bench: no plot: {error}", file=sys.stderr)
    failures = list_failures(results)
    if len(failures) > FAILURES_PRINTED:
        failures[FAILURES_PRINTED:] = [f"- More are listed in {results_path.with_suffix('.md')}."]
    print(*failures, "", render_summary(suite, results), sep="\n", flush=True)
