"""What is timed: models, and the cells made of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

DTYPES = ("f32", "bf16")
ROW_COUNTS = (1, 16, 128, 1024, 4096, 16384, 65536)
PREFILL_ROWS = 4096

Logits = Literal["normal", "ties"]


@dataclass(frozen=True)
class Model:
    name: str
    experts: int
    top_k: int
    score: Literal["softmax", "sigmoid", "sqrtsoftplus"]
    scale: float = 1.0
    groups: int = 1
    groups_kept: int = 1
    renormalize: bool = True
    epsilon: float = 0.0

    @property
    def has_bias(self) -> bool:
        return self.score != "softmax"

    def spec(self, dtype: str) -> dict[str, object]:
        return {
            "experts": self.experts,
            "top_k": self.top_k,
            "score": self.score,
            "bias": "score" if self.has_bias else "none",
            "groups": self.groups,
            "groups_kept": self.groups_kept,
            "renormalize": self.renormalize,
            "epsilon": self.epsilon,
            "scale": self.scale,
            "logits_dtype": dtype,
        }


# The specs of tuning/sweeps/shipped.json, so that each has a shipped record of its own.
HEADLINE_MODELS = (
    Model("mixtral", 8, 2, "softmax"),
    Model("qwen3", 128, 8, "softmax"),
    Model("gpt-oss", 128, 4, "softmax"),
    Model("qwen3-next", 512, 10, "softmax"),
    Model("afmoe", 128, 8, "sigmoid", scale=2.826, epsilon=1e-20),
    Model("deepseek-v3", 256, 8, "sigmoid", scale=2.5, groups=8, groups_kept=4, epsilon=1e-20),
    Model("kimi-k2", 384, 8, "sigmoid", scale=2.827, epsilon=1e-20),
    Model("deepseek-v4-flash", 256, 6, "sqrtsoftplus", scale=1.5, epsilon=1e-20),
    Model("deepseek-v4-pro", 384, 6, "sqrtsoftplus", scale=2.5, epsilon=1e-20),
)
AWKWARD_SHAPES = (
    Model("e60-k4", 60, 4, "softmax", renormalize=False),
    Model("e160-k8", 160, 8, "sigmoid", epsilon=1e-20),
    Model("e288-k8", 288, 8, "sigmoid", epsilon=1e-20),
    Model("e512-k22", 512, 22, "sigmoid", epsilon=1e-20),
    Model("e896-k16", 896, 16, "sigmoid", epsilon=1e-20),
)
MODELS = {model.name: model for model in HEADLINE_MODELS + AWKWARD_SHAPES}
HEADLINE_CELL_COUNT = len(HEADLINE_MODELS) * len(DTYPES) * len(ROW_COUNTS)

TIES_MODELS = ("qwen3", "deepseek-v3")
TIES_ROW_COUNTS = (1, 128, 16384)


@dataclass(frozen=True)
class Cell:
    model: Model
    dtype: str
    rows: int
    logits: Logits = "normal"


@dataclass(frozen=True)
class Sweep:
    """Cells that differ only in their row count."""

    model: Model
    dtype: str
    row_counts: tuple[int, ...]
    logits: Logits = "normal"

    @property
    def is_headline(self) -> bool:
        return self.logits == "normal" and self.model in HEADLINE_MODELS

    def cells(self) -> Iterator[Cell]:
        return (Cell(self.model, self.dtype, rows, self.logits) for rows in self.row_counts)


def plan_sweeps(models: Sequence[Model], dtypes: Sequence[str], row_counts: Sequence[int]) -> list[Sweep]:
    """Headline sweeps come first, so a run that is cut short loses only the extras."""
    sweeps = [Sweep(model, dtype, tuple(row_counts)) for model in models for dtype in dtypes]
    if ties_rows := tuple(rows for rows in row_counts if rows in TIES_ROW_COUNTS):
        sweeps += [Sweep(s.model, s.dtype, ties_rows, "ties") for s in sweeps if s.model.name in TIES_MODELS]
    return sorted(sweeps, key=lambda sweep: not sweep.is_headline)
