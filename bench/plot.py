"""Plots time against rows, with a panel for each headline model."""

import math
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from bench.harness import figures
from bench.harness.results import Results

COLUMNS = 3
SERIES = (
    ("fastest peer", figures.peer, "#d55e00", "s-"),
    ("moe-gen", figures.ours, "#0072b2", "o-"),
    ("floor: moves the same bytes", figures.floor, "#777777", "--"),
)


def write_plot(results: Results, path: Path) -> None:
    """Shows the first logits type of the run."""
    cells = figures.headline_cells(results) or [cell for cell in results["cells"] if cell["group"] != "ties"]
    if not cells:
        raise ValueError("the run has no cell with ordinary logits")
    dtype = cells[0]["details"]["dtype"]
    models = list(dict.fromkeys(cell["details"]["model"] for cell in cells))
    columns, lines = min(COLUMNS, len(models)), math.ceil(len(models) / COLUMNS)
    figure = Figure(figsize=(max(7.0, 3.3 * columns), 2.4 * lines + 1.0), layout="constrained")
    for position, model in enumerate(models, start=1):
        panel = [cell for cell in cells if cell["label"] == f"{model}, {dtype}"]
        shape = panel[0]["details"]
        rows = [cell["rows"] for cell in panel]
        axes = figure.add_subplot(lines, columns, position)
        for label, time_of, colour, style in SERIES:
            axes.plot(rows, [time_of(cell) or math.nan for cell in panel], style, color=colour, label=label, ms=3.5)
        axes.set_title(f"{model}, top {shape['top_k']} of {shape['experts']}", fontsize=10)
        axes.set_xscale("log")
        axes.set_yscale("log")
        axes.set_xticks(rows, [f"{count // 1024}k" if count % 1024 == 0 else str(count) for count in rows])
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.set_xticks([], minor=True)
        axes.tick_params(labelsize=8)
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_xlabel("rows" if position > len(models) - columns else "")
        axes.set_ylabel("µs a launch" if (position - 1) % columns == 0 else "")
    warning = " (THIS RUN DOES NOT COUNT)" if figures.disqualifications(results) else ""
    figure.suptitle(f"Routing on {results['environment']['device']}, {dtype} logits; lower is better{warning}")
    figure.legend(handles=figure.axes[0].get_lines(), loc="outside lower center", ncols=len(SERIES), frameon=False)
    # Without a date and random ids, the same results give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "moe-gen", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
