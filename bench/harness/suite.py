"""What a suite gives the harness."""

import argparse
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import torch

from bench.harness.checks import Check
from bench.harness.contender import Contender
from bench.harness.inputs import Inputs
from bench.harness.results import Results
from bench.harness.timing import LAUNCHES


@dataclass(frozen=True)
class Cell(ABC):
    """One problem, on which every contender is checked and timed. A report has a table for each group, a line for
    each label, and a column for each row count.
    """

    rows: int

    # Whether the host's time for an eager call is measured too.
    times_host: ClassVar[bool] = False
    # In each timed span.
    launches: ClassVar[int] = LAUNCHES

    @property
    @abstractmethod
    def group(self) -> str: ...

    @property
    @abstractmethod
    def label(self) -> str: ...

    @abstractmethod
    def make_inputs(self, cold_bytes: int) -> Inputs:
        """What must not be read from the L2 has to rotate through `cold_bytes`."""

    @abstractmethod
    def reference(self, inputs: Inputs) -> Check: ...

    @abstractmethod
    def ours(self) -> list[Contender]: ...

    def peers(self) -> list[Contender]:
        return []

    def baseline(self) -> Contender | None:
        """Work that every contender does too. It is timed alone, and the figures are what each adds to it."""
        return None

    def split(self) -> "tuple[Cell, str | None, Cell] | None":
        """For a cell whose peers are chains: its head, the output that the head passes on, and its tail."""
        return None

    def inner(self) -> "Cell | None":
        """For a cell that times another in some setting: that one, whose fastest peers are each `wrapped`."""
        return None

    def wrapped(self, contender: Contender) -> Contender:
        return contender

    @property
    def is_headline(self) -> bool:
        """Whether it counts in the suite's means."""
        return False

    def details(self) -> dict[str, object]:
        """What else the results file should say of it."""
        return {}

    def floor_spec(self) -> Mapping[str, object] | None:
        """The spec whose floor the tool should time."""
        return None

    def compiles_as(self) -> Hashable:
        """Of the cells that agree in this, only the smallest is launched to fill the compile caches."""
        return self

    def seeded_inputs(self, cold_bytes: int) -> Inputs:
        torch.manual_seed(0)
        return self.make_inputs(cold_bytes)


@dataclass(frozen=True)
class Suite:
    # Its module's name, and by default that of its files.
    name: str
    title: str
    groups: Sequence[str]
    # In the order of timing, with the cells of a label side by side. The harness keeps those of --only and --rows.
    cells: Callable[[argparse.Namespace], Sequence[Cell]]
    # Sections of Markdown.
    summarise: Callable[[Results], list[str]]
    add_options: Callable[[argparse.ArgumentParser], object] | None = None
    # Any makes the command fail.
    missed_targets: Callable[[Results], list[str]] | None = None
    write_plot: Callable[[Results, Path], None] | None = None
    file_stem: str | None = None
    has_floor: bool = False
