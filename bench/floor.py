"""Asks the tool for the floor: the time of a kernel that moves the same bytes and computes nothing."""

import json
import subprocess
import tempfile
from pathlib import Path

from bench.results import describe_error
from bench.workloads import Sweep


class FloorError(Exception):
    pass


def measure_floors(tool: Path, sweep: Sweep, timeout_s: float) -> dict[int, float]:
    """Microseconds by row count."""
    with tempfile.TemporaryDirectory() as folder:
        spec = Path(folder, "spec.json")
        spec.write_text(json.dumps(sweep.model.spec(sweep.dtype)))
        rows = ",".join(map(str, sweep.row_counts))
        command = [str(tool.resolve()), "bench", "--spec", str(spec), "--rows", rows, "--floor-only", "--json"]
        try:
            process = subprocess.run(command, capture_output=True, text=True, timeout=timeout_s, check=False)
            if process.returncode != 0:
                raise FloorError(f"status {process.returncode}: {' '.join(process.stderr.split())[-300:]}")
            floors = {entry["rows"]: float(entry["floor_us"]) for entry in json.loads(process.stdout)["results"]}
            return {count: floors[count] for count in sweep.row_counts}
        except (OSError, subprocess.TimeoutExpired, ValueError, KeyError, TypeError) as error:
            raise FloorError(describe_error(error)) from error
