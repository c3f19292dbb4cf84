"""The results file. Times are microseconds a launch."""

import json
import statistics
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

FORMAT_VERSION = 2

MOEGEN = "moe-gen"
CONSTANT_TABLES = "constant_tables"
DEFAULTS = "defaults"
PDL_ON = "PDL on"
PDL_OFF = "PDL off"
HEURISTIC = "heuristic"
INVARIANT = "batch_invariant"
AFTER_CUBLAS = "our router after cuBLAS"
REQUIRED_PEER = "sglang.moe_fused_gate"


class Timing(TypedDict):
    """Has either the times or an error."""

    name: str
    variant: str
    median_us: NotRequired[float]
    replays_us: NotRequired[list[float]]
    host_us: NotRequired[float]
    peak_bytes: NotRequired[int]
    error: NotRequired[str]


class CellResult(TypedDict):
    group: str
    label: str
    rows: int
    headline: bool
    details: dict[str, Any]
    timings: list[Timing]
    baseline_us: NotRequired[float]
    floor_us: NotRequired[float]
    floor_error: NotRequired[str]


class Environment(TypedDict):
    device: str
    versions: dict[str, str]


class Results(TypedDict):
    version: int
    suite: str
    date: str
    environment: Environment
    finished: bool
    cells: list[CellResult]
    # The peers' kernels, and shorter chains of them, that were timed only to choose the chains.
    parts: list[CellResult]


def begin(suite: str, environment: Environment) -> Results:
    return {
        "version": FORMAT_VERSION,
        "suite": suite,
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "environment": environment,
        "finished": False,
        "cells": [],
        "parts": [],
    }


def timing_of(name: str, variant: str, replays: list[float]) -> Timing:
    return {
        "name": name,
        "variant": variant,
        "median_us": round(statistics.median(replays), 4),
        "replays_us": [round(replay, 4) for replay in replays],
    }


def save(results: Results, path: Path) -> None:
    # Renamed into place, so a run that is killed leaves a whole file.
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(results) + "\n")
    partial.replace(path)


def load(path: Path) -> Results:
    stored = json.loads(path.read_text())
    if not isinstance(stored, dict) or stored.get("version") not in (1, FORMAT_VERSION) or "cells" not in stored:
        raise ValueError(f"not a results file of version 1 or {FORMAT_VERSION}")
    return cast(Results, _from_version_1(stored) if stored["version"] == 1 else stored)


def _from_version_1(stored: dict[str, Any]) -> dict[str, Any]:
    """That version holds only the routing suite, with the details among a cell's own keys."""
    for cell in stored["cells"]:
        cell["group"] = "ties" if cell["logits"] == "ties" else "route" if cell["headline"] else "awkward"
        cell["label"] = f"{cell['model']}, {cell['dtype']}"
        cell["details"] = {key: cell.pop(key) for key in ("model", "experts", "top_k", "dtype")}
    return stored | {"version": FORMAT_VERSION, "suite": "routing", "parts": []}


def describe_error(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:400]
