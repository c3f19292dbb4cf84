"""Asks the tool for the floor: the time of a kernel that moves the same bytes and computes nothing."""

import json
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench.harness.results import CellResult, describe_error


class FloorError(Exception):
    pass


def add_floors(cells: Sequence[CellResult], tool: Path, spec: Mapping[str, object], timeout_s: float) -> None:
    """The cells differ only in their row counts."""
    try:
        floors = _measure(tool, spec, [cell["rows"] for cell in cells], timeout_s)
    except FloorError as error:
        for cell in cells:
            cell["floor_error"] = str(error)
    else:
        for cell in cells:
            cell["floor_us"] = floors[cell["rows"]]


def _measure(tool: Path, fields: Mapping[str, object], row_counts: Sequence[int], timeout_s: float) -> dict[int, float]:
    """Microseconds by row count."""
    with tempfile.TemporaryDirectory() as folder:
        spec = Path(folder, "spec.json")
        spec.write_text(json.dumps(fields))
        rows = ",".join(map(str, row_counts))
        command = [str(tool.resolve()), "bench", "--spec", str(spec), "--rows", rows, "--floor-only", "--json"]
        try:
            process = subprocess.run(command, capture_output=True, text=True, timeout=timeout_s, check=False)
            if process.returncode != 0:
                raise FloorError(f"status {process.returncode}: {' '.join(process.stderr.split())[-300:]}")
            floors = {entry["rows"]: float(entry["floor_us"]) for entry in json.loads(process.stdout)["results"]}
            return {count: floors[count] for count in row_counts}
        except (OSError, subprocess.TimeoutExpired, ValueError, KeyError, TypeError) as error:
            raise FloorError(describe_error(error)) from error
