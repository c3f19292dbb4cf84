"""The results file. Times are microseconds a launch."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NotRequired, TypedDict

FORMAT_VERSION = 1

MOEGEN = "moe-gen"
CONSTANT_TABLES = "constant_tables"
DEFAULTS = "defaults"
PDL_ON = "PDL on"
PDL_OFF = "PDL off"
HEURISTIC = "heuristic"
REQUIRED_PEER = "sglang.moe_fused_gate"


class Timing(TypedDict):
    """Has either the times or an error."""

    name: str
    variant: str
    median_us: NotRequired[float]
    replays_us: NotRequired[list[float]]
    error: NotRequired[str]


class Timed(TypedDict):
    """What the figures of a summary are computed from."""

    timings: list[Timing]
    floor_us: NotRequired[float]


class CellResult(Timed):
    model: str
    experts: int
    top_k: int
    dtype: str
    rows: int
    logits: str
    headline: bool
    floor_error: NotRequired[str]


class Environment(TypedDict):
    device: str
    versions: dict[str, str]


class Results(TypedDict):
    version: int
    date: str
    environment: Environment
    finished: bool
    cells: list[CellResult]


def save(results: Mapping[str, object], path: Path) -> None:
    # Renamed into place, so a run that is killed leaves a whole file.
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(results) + "\n")
    partial.replace(path)


def load(path: Path) -> Results:
    results: Results = json.loads(path.read_text())
    if not isinstance(results, dict) or results.get("version") != FORMAT_VERSION:
        raise ValueError(f"not a results file of version {FORMAT_VERSION}")
    return results


def describe_error(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:400]
