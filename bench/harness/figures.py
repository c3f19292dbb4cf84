"""Figures derived from results. A missing time is None, and leaves its cell out of a mean."""

import statistics
from collections.abc import Callable, Iterable

from bench.harness.results import (
    AFTER_CUBLAS,
    DEFAULTS,
    HEURISTIC,
    INVARIANT,
    MOEGEN,
    REQUIRED_PEER,
    CellResult,
    Results,
    Timing,
)
from moegen._text import counted

Figure = Callable[[CellResult], float | None]


def _fastest(cell: CellResult, accepts: Callable[[Timing], bool]) -> Timing | None:
    timed = (timing for timing in cell["timings"] if "median_us" in timing and accepts(timing))
    return min(timed, key=lambda timing: timing["median_us"], default=None)


def best_time(accepts: Callable[[Timing], bool]) -> Figure:
    def above_baseline(cell: CellResult) -> float | None:
        timing = _fastest(cell, accepts)
        return None if timing is None else timing["median_us"] - cell.get("baseline_us", 0.0)

    return above_baseline


def moegen_variant(variant: str) -> Figure:
    return best_time(lambda timing: (timing["name"], timing["variant"]) == (MOEGEN, variant))


def named_peer(name: str) -> Figure:
    return best_time(lambda timing: timing["name"] == name)


def is_peer(timing: Timing) -> bool:
    return timing["name"] != MOEGEN


def fastest_peer(cell: CellResult) -> Timing | None:
    return _fastest(cell, is_peer)


def floor(cell: CellResult) -> float | None:
    return cell.get("floor_us")


def ratio(numerator: Figure, denominator: Figure) -> Figure:
    def divide(cell: CellResult) -> float | None:
        above, below = numerator(cell), denominator(cell)
        # Noise can make a small addition to a baseline negative.
        return above / below if above and below and min(above, below) > 0 else None

    return divide


# These are timed only to show what constant_tables, the records and the gate are worth, and what invariance costs.
_FOR_COMPARISON = (DEFAULTS, HEURISTIC, AFTER_CUBLAS, INVARIANT)
ours = best_time(lambda timing: not is_peer(timing) and not timing["variant"].startswith(_FOR_COMPARISON))
peer = best_time(is_peer)
speedup = ratio(peer, ours)


def geometric_mean(figure: Figure, cells: Iterable[CellResult]) -> float | None:
    values = [value for value in map(figure, cells) if value is not None]
    return statistics.geometric_mean(values) if values else None


def ranked(figure: Figure, cells: Iterable[CellResult]) -> list[tuple[float, CellResult]]:
    """Smallest first."""
    return sorted(((value, cell) for cell in cells if (value := figure(cell)) is not None), key=lambda pair: pair[0])


def headline_cells(results: Results) -> list[CellResult]:
    return [cell for cell in results["cells"] if cell["headline"]]


def by_group(cells: Iterable[CellResult]) -> dict[str, list[CellResult]]:
    groups: dict[str, list[CellResult]] = {}
    for cell in cells:
        groups.setdefault(cell["group"], []).append(cell)
    return groups


def disqualifications(results: Results) -> list[str]:
    cells = results["cells"]
    reasons = []
    compared = (headline_cells(results) or cells) + results["parts"]
    tried = (cell for cell in compared if any(timing["name"] == REQUIRED_PEER for timing in cell["timings"]))
    if missing := sum(named_peer(REQUIRED_PEER)(cell) is None for cell in tried):
        reasons.append(f"SGLang's router is missing from {counted(missing, 'cell')}")
    if failed := sum(any(not is_peer(t) and "error" in t for t in cell["timings"]) for cell in cells):
        reasons.append(f"moe-gen failed in {counted(failed, 'cell')}")
    return reasons
