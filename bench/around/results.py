"""The results file. Times are microseconds a launch."""

from typing import TypedDict

from bench.results import Environment, Timed


class CaseResult(Timed):
    group: str
    label: str
    rows: int
    headline: bool


class Results(TypedDict):
    version: int
    date: str
    environment: Environment
    finished: bool
    cases: list[CaseResult]
    # The peers' kernels, and shorter chains of them, that were timed only to choose the chains.
    parts: list[CaseResult]
