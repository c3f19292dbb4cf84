"""A results folder holds two files for each server: its log, and everything that was measured in it."""

import gzip
import json
import re
from pathlib import Path
from typing import Any

Result = dict[str, Any]
CHECK_LINE = "moe-gen's check"
_SUFFIX = ".json.gz"
# MOEGEN_LOG's lines start with `moe-gen[PID]`.
_PLUGIN_LINE = re.compile(r"moe-gen(?!\[\d+\]|[/\w-]).*|(?:Failed to \w+ .*plugin|Failed to apply hooks).*")


def size_name(tokens: int, requests: int) -> str:
    return f"batch {requests}" if tokens == requests else f"prefill {tokens}"


def save(folder: Path, result: Result) -> None:
    partial = folder / f"{result['name']}.partial"
    partial.write_bytes(gzip.compress(json.dumps(result).encode(), compresslevel=1))
    partial.replace(folder / f"{result['name']}{_SUFFIX}")


def load(folder: Path) -> list[Result]:
    return [json.loads(gzip.decompress(path.read_bytes())) for path in sorted(folder.glob(f"*{_SUFFIX}"))]


def log_path(folder: Path, name: str) -> Path:
    return folder / f"{name}.log"


def read_log(path: Path) -> list[str]:
    return path.read_text(errors="replace").splitlines() if path.exists() else []


def plugin_lines(log: Path) -> list[str]:
    """The start-up line and the warnings, each once, and the check's last line, which counts every call."""
    lines = [found[0] for line in read_log(log) if (found := _PLUGIN_LINE.search(line))]
    checks = [line for line in lines if line.startswith(CHECK_LINE)]
    return [*dict.fromkeys(line for line in lines if line not in checks), *checks[-1:]]


def error_lines(log: Path) -> list[str]:
    # vLLM logs a harmless traceback as a warning when it has no tokenizer.
    lines = [line for line in read_log(log) if " WARNING " not in line]
    errors = [found[0] for line in lines if (found := re.search(r"\b[\w.]*(Error|Exception|error): .*", line))]
    return [line[:300] for line in list(dict.fromkeys(errors))[-4:] or lines[-3:]]
