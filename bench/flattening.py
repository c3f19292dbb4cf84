"""Plots how drawing without replacement flattens a Zipf distribution, for docs/distributions.md. Needs no GPU."""

import argparse
import json
import subprocess
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

EXPERTS = 256
TOP_K = 8
EXPONENT = 1.2
ROWS = 65536
RANKS = range(1, EXPERTS + 1)


def percentages(weights: list[float]) -> list[float]:
    total = sum(weights)
    return [100 * weight / total for weight in weights]


def measure(tool: Path) -> list[float]:
    flags = f"--experts {EXPERTS} --top-k {TOP_K} --rows {ROWS} --device cpu --distribution zipf:{EXPONENT}"
    report = subprocess.check_output([tool, "run", *flags.split(), "--load", "--json"])
    return percentages(json.loads(report)["experts"]["load"])


def write_plot(asked: list[float], measured: list[float], path: Path) -> None:
    figure = Figure(figsize=(6.4, 3.4), layout="constrained")
    axes = figure.add_subplot(xscale="log", yscale="log", xlabel="expert's rank", ylabel="share of the load")
    axes.plot(RANKS, asked, color="#d55e00", label=f"asked for: zipf:{EXPONENT}")
    axes.plot(RANKS, measured, color="#0072b2", label=f"measured: {TOP_K} of {EXPERTS} experts a row")
    axes.axhline(100 / TOP_K, color="#777777", linestyle="--", linewidth=1, label=f"1/{TOP_K}: drawn in every row")
    axes.set_xticks([1, 2, 4, 8, 16, 32, 64, 128, 256])
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}%"))
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower left", frameon=False)
    # Text stays text, and nothing varies between runs, so the file is small and diffs well.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "moe-gen"}):
        figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(
        "python3 -m bench.flattening", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--tool", type=Path, default="build/bin/moe-gen", help="moe-gen's tool")
    parser.add_argument("--output", type=Path, default="docs/flattening.svg", help="the figure")
    options = parser.parse_args()
    asked = percentages([rank**-EXPONENT for rank in RANKS])
    measured = measure(options.tool)
    write_plot(asked, measured, options.output)
    for first, last in ((1, 1), (2, 2), (3, 8), (9, 64), (65, EXPERTS)):
        ranks = slice(first - 1, last)
        print(f"ranks {first} to {last}: asked for {sum(asked[ranks]):.1f}%, measured {sum(measured[ranks]):.1f}%")


if __name__ == "__main__":
    main()
