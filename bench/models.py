"""The models whose layers are timed."""

from dataclasses import dataclass
from typing import Literal

import torch

from bench.harness.inputs import TORCH_DTYPES, normal
from bench.harness.suite import Cell

LOGIT_DEVIATION = 1.5
BIAS_DEVIATION = 0.1
LARGE_BLOCK_ROWS = 1024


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
    hidden: int = 0  # given only where the gate is timed
    gate_dtype: str = "bf16"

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
    Model("qwen3", 128, 8, "softmax", hidden=2048),
    Model("gpt-oss", 128, 4, "softmax"),
    Model("qwen3-next", 512, 10, "softmax"),
    Model("afmoe", 128, 8, "sigmoid", scale=2.826, epsilon=1e-20, hidden=2048, gate_dtype="f32"),
    Model("deepseek-v3", 256, 8, "sigmoid", scale=2.5, groups=8, groups_kept=4, epsilon=1e-20, hidden=7168),
    Model("kimi-k2", 384, 8, "sigmoid", scale=2.827, epsilon=1e-20),
    Model("deepseek-v4-flash", 256, 6, "sqrtsoftplus", scale=1.5, epsilon=1e-20, hidden=4096),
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
# Their gates have f32 weights.
F32_GATE_MODELS = (
    MODELS["afmoe"],
    Model("glm-4.5", 160, 8, "sigmoid", scale=2.5, epsilon=1e-20, hidden=5120, gate_dtype="f32"),
)
# Those for which the kernels before and after the router are timed too.
LAYER_MODELS = tuple(MODELS[name] for name in ("deepseek-v3", "deepseek-v4-flash", "qwen3"))


@dataclass(frozen=True)
class ModelCell(Cell):
    """Some stages of a model's MoE layer. A stage's peers need no more than this, so they can serve in any chain."""

    model: Model
    dtype: str = "f32"  # of the logits

    @property
    def label(self) -> str:
        return self.model.name

    @property
    def block(self) -> int:
        """The sort's block size."""
        return 64 if self.rows >= LARGE_BLOCK_ROWS else 16

    def details(self) -> dict[str, object]:
        return {"model": self.model.name, "experts": self.model.experts, "top_k": self.model.top_k, "dtype": self.dtype}

    def draw_bias(self) -> dict[str, torch.Tensor]:
        """By its name, if the model has one."""
        return {"bias": normal((self.model.experts,), torch.float32, BIAS_DEVIATION)} if self.model.has_bias else {}

    def draw_logits(self) -> torch.Tensor:
        return normal((self.rows, self.model.experts), TORCH_DTYPES[self.dtype], LOGIT_DEVIATION)
