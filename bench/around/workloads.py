"""What is timed: chains of stages for a model's layer, and activations."""

from dataclasses import dataclass
from typing import Literal

from bench.workloads import MODELS, Cell, Model

Stage = Literal["gate", "route", "sort"]
Stages = tuple[Stage, ...]
Layout = Literal["blocks", "ragged"]

ROUTE_SORT: Stages = ("route", "sort")
GATE_ROUTE: Stages = ("gate", "route")
ALL_STAGES: Stages = ("gate", "route", "sort")

SORT_ROWS = (4, 16, 128, 1024, 4096, 16384)
LONG_SORT_ROWS = (65536, 262144)
GATE_ROWS = (1, 4, 16)
WIDE_GATE_ROWS = (32, 64)
LARGE_BLOCK_ROWS = 1024

ACTIVATION_WIDTH = 768
ACTIVATION_ROWS = (8, 1024, 65536)
SILU = "silu_and_mul"
OTHER_FORMULAS = (
    "gelu_and_mul",
    "gelu_tanh_and_mul",
    "relu2",
    "clamped_silu",
    "swigluoai_uninterleave",
    "swigluoai",
    "swiglustep",
    "situ",
)
COPY = "copy"


@dataclass(frozen=True)
class Layer:
    model: Model
    hidden: int
    gate_dtype: str = "bf16"


HEADLINE_LAYERS = (
    Layer(MODELS["deepseek-v3"], 7168),
    Layer(MODELS["deepseek-v4-flash"], 4096),
    Layer(MODELS["qwen3"], 2048),
)
F32_GATE_LAYER = Layer(MODELS["afmoe"], 2048, "f32")


@dataclass(frozen=True)
class Chain:
    stages: Stages
    layer: Layer
    rows: int
    layout: Layout = "blocks"

    @property
    def block(self) -> int:
        return 64 if self.rows >= LARGE_BLOCK_ROWS else 16

    @property
    def cell(self) -> Cell:
        return Cell(self.layer.model, "f32", self.rows)

    @property
    def label(self) -> str:
        return self.layer.model.name

    @property
    def has_peers(self) -> bool:
        return self.layout == "blocks" and self.rows not in LONG_SORT_ROWS


@dataclass(frozen=True)
class Activation:
    """The formula COPY moves as many bytes as a gated activation, and computes nothing."""

    formula: str
    rows: int
    valid_rows: int | None = None

    @property
    def label(self) -> str:
        if self.valid_rows is None:
            return self.formula
        return f"{self.formula}, {'all' if self.valid_rows == self.rows else 'an eighth'} valid"

    @property
    def input_width(self) -> int:
        return ACTIVATION_WIDTH if self.formula == "relu2" else 2 * ACTIVATION_WIDTH

    @property
    def computed_rows(self) -> int:
        return self.rows if self.valid_rows is None else self.valid_rows


Case = Chain | Activation


@dataclass(frozen=True)
class Target:
    """For the geometric mean of peer / ours over the headline layers at these rows."""

    rows: tuple[int, ...]
    must: float
    aim: float


TARGETS = {
    "route+sort": Target(SORT_ROWS, must=2.0, aim=3.0),
    "gate+route": Target(GATE_ROWS, must=1.7, aim=2.2),
    "gate+route+sort": Target(GATE_ROWS, must=2.0, aim=3.0),
}
WORST_CELL_TARGET = Target((), must=1.05, aim=1.5)


def _chains(stages: Stages, row_counts: tuple[int, ...], layout: Layout = "blocks") -> list[Case]:
    layers = (*HEADLINE_LAYERS, F32_GATE_LAYER) if "gate" in stages else HEADLINE_LAYERS
    return [Chain(stages, layer, rows, layout) for layer in layers for rows in row_counts]


def _activations() -> list[Case]:
    cases: list[Case] = [
        Activation(SILU, rows, valid_rows) for rows in ACTIVATION_ROWS for valid_rows in (None, rows, rows // 8)
    ]
    return cases + [Activation(formula, ACTIVATION_ROWS[-1]) for formula in (COPY, *OTHER_FORMULAS)]


# Groups with targets come first, so a run that is cut short loses only the extras.
GROUPS = {
    "route+sort": _chains(ROUTE_SORT, SORT_ROWS),
    "gate+route": _chains(GATE_ROUTE, GATE_ROWS + WIDE_GATE_ROWS),
    "gate+route+sort": _chains(ALL_STAGES, GATE_ROWS + WIDE_GATE_ROWS),
    "activation": _activations(),
    "gate": _chains(("gate",), GATE_ROWS + WIDE_GATE_ROWS),
    "sort": _chains(("sort",), SORT_ROWS + LONG_SORT_ROWS),
    "route+ragged": _chains(ROUTE_SORT, SORT_ROWS, "ragged"),
    "ragged": _chains(("sort",), SORT_ROWS + LONG_SORT_ROWS, "ragged"),
}


def is_headline(group: str, case: Case) -> bool:
    if group not in TARGETS or not isinstance(case, Chain):
        return False
    return case.layer in HEADLINE_LAYERS and case.rows in TARGETS[group].rows
