"""What the tests of moegen.vllm and moegen.sglang share."""

import inspect
import logging
import os
import re
import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path

import pytest
import torch

from moegen._engines import check, fallback

needs_interpreter = pytest.mark.skipif(
    os.environ.get("TRITON_INTERPRET") != "1", reason="needs TRITON_INTERPRET=1, which scripts/test-engines sets"
)


def normal(*shape: int, seed: int = 0, device: str = "cpu") -> torch.Tensor:
    """The same values on every device."""
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed)).to(device)


def some_bias(experts: int, seed: int = 1, device: str = "cpu") -> torch.Tensor:
    return 0.2 * normal(experts, seed=seed, device=device)


def assert_same_routing(got: Sequence[torch.Tensor], want: Sequence[torch.Tensor], rtol: float = 2e-5) -> None:
    """The same experts with the same weights, in any order. Each argument starts with weights and ids."""
    (got_ids, got_order), (want_ids, want_order) = (pair[1].cpu().long().sort(stable=True) for pair in (got, want))
    torch.testing.assert_close(got_ids, want_ids)
    live = want_ids >= 0  # engines leave any weight in a padding row
    assert got[0].dtype == torch.float32
    torch.testing.assert_close(
        got[0].cpu().gather(1, got_order)[live], want[0].cpu().float().gather(1, want_order)[live], rtol=rtol, atol=1e-7
    )


def parameters(function: Callable[..., object]) -> list[tuple[object, ...]]:
    return [(each.name, each.kind, each.default) for each in inspect.signature(function).parameters.values()]


def publish_entry_points(folder: Path, patch: pytest.MonkeyPatch) -> None:
    """Makes pyproject.toml's entry points discoverable, whether or not moegen is installed."""
    groups = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]["entry-points"]
    info = folder / "moegen-0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: moegen\nVersion: 0\n")
    sections = (f"[{group}]\nmoegen = {points['moegen']}\n" for group, points in groups.items())
    (info / "entry_points.txt").write_text("".join(sections))
    patch.syspath_prepend(folder)


@pytest.fixture
def said(monkeypatch: pytest.MonkeyPatch) -> list[str]:
    """The lines that are logged about work left to an engine."""
    lines: list[str] = []
    fallback._log_once.cache_clear()
    monkeypatch.setattr(fallback, "_said", set())
    monkeypatch.setattr(fallback.logger, "warning", lines.append)
    return lines


@pytest.fixture
def reported(monkeypatch: pytest.MonkeyPatch) -> list[str]:
    """The lines that are logged after warm-up."""
    lines: list[str] = []
    for engine in ("vllm", "sglang"):
        monkeypatch.setattr(logging.getLogger(f"{engine}.moegen"), "info", lines.append)
    return lines


class CheckLog(list[tuple[int, str]]):
    """The level and text of each report of MOEGEN_PLUGIN=check."""

    def latest(self) -> str:
        """What would be logged next, of the steps that have ended."""
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        check._report.log()
        return self[-1][1]

    def counts(self, part: str) -> list[float]:
        """The numbers in the part's sentence."""
        (sentence,) = re.findall(rf"{part}: (.*?)\.(?: |$)", self.latest())
        return [float(number.replace(",", "")) for number in re.findall(r"\d[\d,.e+-]*\d|\d|inf", sentence)]


@pytest.fixture
def checked(monkeypatch: pytest.MonkeyPatch) -> CheckLog:
    """A report that is logged only when a test asks, and a check that ends with the test."""
    lines = CheckLog()
    monkeypatch.setattr(check, "is_on", False)
    monkeypatch.setattr(check.Report, "begin", lambda _: None)
    for engine in ("vllm", "sglang"):
        monkeypatch.setattr(logging.getLogger(f"{engine}.moegen"), "log", lambda *line: lines.append(line))
    return lines
