"""Figures derived from results. A missing time is None, and leaves its cell out of a mean."""

import statistics
from collections.abc import Callable, Iterable

from bench.results import CONSTANT_TABLES, MOEGEN, PDL_OFF, REQUIRED_PEER, CellResult, Results, Timed, Timing

Figure = Callable[[Timed], float | None]


def _fastest(cell: Timed, accepts: Callable[[Timing], bool]) -> Timing | None:
    timed = (timing for timing in cell["timings"] if "median_us" in timing and accepts(timing))
    return min(timed, key=lambda timing: timing["median_us"], default=None)


def _median(timing: Timing | None) -> float | None:
    return None if timing is None else timing["median_us"]


def moegen_variant(*variants: str) -> Figure:
    """The best of these variants."""
    return lambda cell: _median(_fastest(cell, lambda t: t["name"] == MOEGEN and t["variant"] in variants))


def named_peer(name: str) -> Figure:
    return lambda cell: _median(_fastest(cell, lambda timing: timing["name"] == name))


def fastest_peer(cell: Timed) -> Timing | None:
    return _fastest(cell, lambda timing: timing["name"] != MOEGEN)


def peer(cell: Timed) -> float | None:
    return _median(fastest_peer(cell))


def floor(cell: Timed) -> float | None:
    return cell.get("floor_us")


def ratio(numerator: Figure, denominator: Figure) -> Figure:
    def divide(cell: Timed) -> float | None:
        above, below = numerator(cell), denominator(cell)
        return above / below if above and below else None

    return divide


ours = moegen_variant(CONSTANT_TABLES, PDL_OFF)
speedup = ratio(peer, ours)


def geometric_mean(figure: Figure, cells: Iterable[Timed]) -> float | None:
    values = [value for value in map(figure, cells) if value is not None]
    return statistics.geometric_mean(values) if values else None


def ranked(figure: Figure, cells: Iterable[CellResult]) -> list[tuple[float, CellResult]]:
    """Smallest first."""
    return sorted(((value, cell) for cell in cells if (value := figure(cell)) is not None), key=lambda pair: pair[0])


def headline_cells(results: Results) -> list[CellResult]:
    return [cell for cell in results["cells"] if cell["headline"]]


def disqualifications(results: Results) -> list[str]:
    cells = results["cells"]
    reasons = []
    if missing := sum(named_peer(REQUIRED_PEER)(cell) is None for cell in headline_cells(results) or cells):
        reasons.append(f"SGLang's router is missing from {missing} cells")
    if failed := sum(any(t["name"] == MOEGEN and "error" in t for t in cell["timings"]) for cell in cells):
        reasons.append(f"moe-gen failed in {failed} cells")
    return reasons
