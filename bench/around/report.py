"""Renders results as Markdown. Needs no GPU or torch."""

from collections import defaultdict
from collections.abc import Sequence

from bench import summary
from bench.around.results import CaseResult, Results
from bench.around.workloads import (
    ACTIVATION_ROWS,
    ACTIVATION_WIDTH,
    COPY,
    HEADLINE_LAYERS,
    SILU,
    TARGETS,
    WORST_CELL_TARGET,
    Activation,
)
from bench.report import number, table
from bench.results import CONSTANT_TABLES, DEFAULTS, MOEGEN, PDL_OFF, PDL_ON, REQUIRED_PEER
from bench.summary import moegen_variant, peer, ratio

# A kernel that reads no table has just the two PDL variants.
ours = moegen_variant(CONSTANT_TABLES, PDL_ON, PDL_OFF)
defaults = moegen_variant(DEFAULTS, PDL_ON)
without_pdl = moegen_variant(PDL_OFF)
speedup = ratio(peer, ours)

SPEEDUPS = {
    "peer / ours": speedup,
    "peer / defaults": ratio(peer, defaults),
    "peer / PDL off": ratio(peer, without_pdl),
}
CASE_COLUMNS = {
    "ours": ours,
    DEFAULTS: defaults,
    PDL_OFF: without_pdl,
    "peer": peer,
    "peer / ours": speedup,
}
BF16_BYTES = 2


def render_summary(results: Results) -> str:
    """The overview of each group, then the figures that have targets."""
    environment = results["environment"]
    versions = ", ".join(f"{name} {version}" for name, version in environment["versions"].items())
    sections = [
        f"{environment['device']}; {versions}.",
        "" if results["finished"] else "**The run did not finish.**",
        "Each cell is ours / the fastest peer, in microseconds, by rows.",
        *(_overview(group, cases) for group, cases in _by_group(results["cases"]).items()),
        _means(results["cases"]),
        "**These do not count: SGLang's router did not run.**" if _lacks_required_peer(results) else "",
        _activation_figures(results["cases"]),
    ]
    return "\n\n".join(filter(None, sections))


def render_markdown(results: Results) -> str:
    sections = ["# Around the router", render_summary(results)]
    for group, cases in _by_group(results["cases"]).items():
        header = ["case", "rows", *CASE_COLUMNS, "fastest peer"]
        sections += [f"## {group}", table(header, map(_case_line, cases))]
    if failures := list_failures(results):
        sections += ["## Failures", "\n".join(f"- {failure}" for failure in failures)]
    return "\n\n".join(sections) + "\n"


def list_failures(results: Results) -> list[str]:
    """One line for each contender and group, ours first."""
    errors: dict[tuple[bool, str, str], list[str]] = defaultdict(list)
    for case in results["cases"] + results["parts"]:
        for timing in case["timings"]:
            if "error" in timing:
                place = f"{case['label']}, {case['rows']} rows, {timing['variant']}"
                errors[timing["name"] != MOEGEN, timing["name"], case["group"]].append(f"{place}: {timing['error']}")
    return [
        f"{name} failed {len(places)} times in {group}, first at {places[0]}"
        for (_, name, group), places in sorted(errors.items())
    ]


def _lacks_required_peer(results: Results) -> bool:
    routers = (part for part in results["parts"] if part["group"] == "route")
    return any(summary.named_peer(REQUIRED_PEER)(part) is None for part in routers)


def _by_group(cases: Sequence[CaseResult]) -> dict[str, list[CaseResult]]:
    groups = defaultdict(list)
    for case in cases:
        groups[case["group"]].append(case)
    return groups


def _overview(group: str, cases: Sequence[CaseResult]) -> str:
    row_counts = sorted({case["rows"] for case in cases})
    cells: dict[str, dict[int, str]] = defaultdict(dict)
    for case in cases:
        rival = "" if peer(case) is None else f" / {number(peer(case))}"
        cells[case["label"]][case["rows"]] = number(ours(case)) + rival
    lines = ([label, *(by_rows.get(rows, "") for rows in row_counts)] for label, by_rows in cells.items())
    return table([group, *map(str, row_counts)], lines)


def _case_line(case: CaseResult) -> list[str]:
    fastest = summary.fastest_peer(case)
    return [
        case["label"],
        str(case["rows"]),
        *(number(figure(case)) for figure in CASE_COLUMNS.values()),
        "" if fastest is None else f"{fastest['name']} ({fastest['variant']})",
    ]


def _means(cases: Sequence[CaseResult]) -> str:
    compared = [case for case in cases if case["headline"] and speedup(case) is not None]
    if not compared:
        return ""
    lines = []
    for group, members in _by_group(compared).items():
        target = TARGETS[group]
        count = f"{len(members)} of {len(HEADLINE_LAYERS) * len(target.rows)}"
        means = (number(summary.geometric_mean(figure, members)) for figure in SPEEDUPS.values())
        lines.append([group, count, *means, number(target.must), number(target.aim)])
    worst = min(compared, key=lambda case: speedup(case) or 0.0)
    lines.append(
        [
            f"worst cell: {worst['group']}, {worst['label']}, {worst['rows']} rows",
            "1",
            *(number(figure(worst)) for figure in SPEEDUPS.values()),
            number(WORST_CELL_TARGET.must),
            number(WORST_CELL_TARGET.aim),
        ]
    )
    return table(["geometric mean", "cells", *SPEEDUPS, "must", "aim"], lines)


def _activation_figures(cases: Sequence[CaseResult]) -> str:
    by_place = {(case["label"], case["rows"]): case for case in cases if case["group"] == "activation"}
    if not by_place:
        return ""

    def time(figure: summary.Figure, activation: Activation) -> float | None:
        case = by_place.get((activation.label, activation.rows))
        return None if case is None else figure(case)

    few, many = ACTIVATION_ROWS[0], ACTIVATION_ROWS[-1]
    copy = time(peer, Activation(COPY, many))
    all_valid = time(ours, Activation(SILU, many, many))
    vllm = time(peer, Activation(SILU, few))
    ratios = (
        (f"{many} rows, no guard / copy", time(ours, Activation(SILU, many)), copy, 1.03),
        (f"{many} rows, all valid / copy", all_valid, copy, 1.03),
        (f"{many} rows, an eighth valid / all valid", time(ours, Activation(SILU, many, many // 8)), all_valid, 1 / 6),
        (f"{few} rows, no guard / vLLM", time(ours, Activation(SILU, few)), vllm, 1.0),
        (f"{few} rows, all valid / vLLM", time(ours, Activation(SILU, few, few)), vllm, 1.0),
    )
    lines = (
        [label, f"{above / below:.3f}" if above and below else "-", f"{limit:.3f}"]
        for label, above, below, limit in ratios
    )
    figures = table([SILU, "ratio of times", "at most"], lines)
    if copy is None:
        return figures
    moved_bytes = 3 * many * ACTIVATION_WIDTH * BF16_BYTES
    rates = ", ".join(
        f"{timing['name']} {moved_bytes / timing['median_us'] / 1e6:.2f}"
        for timing in by_place[COPY, many]["timings"]
        if "median_us" in timing
    )
    return f"{figures}\n\nCopy rates in TB/s: {rates}."
