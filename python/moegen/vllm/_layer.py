"""What the plugin keeps for each of vLLM's MoE layers."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import torch

from moegen._engines.combine import Unsummed
from moegen._engines.layer import ServedLayer, running

RUNNER = "vllm.model_executor.layers.fused_moe.runner.moe_runner:MoERunner"


class Trial(NamedTuple):
    """Finds out whether vLLM does anything more to the experts' sum, by putting marks in its place.

    The real sum would not tell: on a rank that got no token, it is all zeros.
    """

    marks: torch.Tensor
    # A copy, for running the layer again.
    hidden: torch.Tensor

    @classmethod
    def begin(cls, out: torch.Tensor, hidden: torch.Tensor) -> Self:
        rows, columns = ((torch.arange(size, device=out.device) % 61 + 1).to(out.dtype) for size in out.shape)
        trial = cls(rows[:, None] + columns, hidden.clone())
        out.copy_(trial.marks)
        return trial


class VllmLayer(ServedLayer):
    def __init__(self) -> None:
        super().__init__()
        # Whether its parts run inside it. If not, they run one by one, or are all vLLM's.
        self.is_followed = True
        # Whether its experts are known to take the router's ids, and give their sum, with no step of their own between.
        self.has_plain_experts = False
        # The gate, where the model calls it outside the runner.
        self.outer_gate: Any = None
        # What the model widens that gate's logits to.
        self.logits_dtype: torch.dtype | None = None
        # The hidden states, while the layer's op runs.
        self.op_input: torch.Tensor | None = None
        # Whether the experts leave their sum to the layer's op, which is None until that is known, and what they left.
        self.op_sums: bool | None = None
        self.unsummed: Unsummed | None = None
        self.trial: Trial | None = None


def layer_of(runner: Any) -> VllmLayer:
    layer: VllmLayer | None = runner.__dict__.get("moegen_layer")
    if layer is None:
        layer = runner.moegen_layer = VllmLayer()
    return layer


def inside_layer(method: Callable[..., Any]) -> Callable[..., Any]:
    """For a method of the runner."""

    @functools.wraps(method)
    def run(runner: Any, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or (layer := layer_of(runner)) is running.layer or not layer.is_followed:
            return method(runner, *args, **kwargs)
        with layer:
            return method(runner, *args, **kwargs)

    return run
