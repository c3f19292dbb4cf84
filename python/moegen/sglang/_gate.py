"""The gates of SGLang's models, which share no class."""

import inspect
from typing import Any

import torch

import moegen
from moegen._engines import kernels
from moegen._engines.fallback import leave_to_engine
from moegen._engines.gate import ServedGate
from moegen._engines.hooks import failure_of, find_function
from moegen.sglang._layer import is_deterministic

_DEEPSEEK = "sglang.srt.models.deepseek_v2"


def _check(gate: Any) -> None:
    kind = type(gate)
    if kind.__name__ not in ("ReplicatedLinear", "Linear") and not kind.__name__.endswith("Gate"):
        raise moegen.Error(f"it is a {kind.__name__}")
    weight = getattr(gate, "weight", None)
    if not isinstance(weight, torch.Tensor) or weight.dim() != 2:
        raise moegen.Error("its weight is not a matrix")
    if not weight.is_floating_point() or weight.element_size() < 2 or getattr(gate, "bias", None) is not None:
        raise moegen.Error("it is quantised or has a bias")
    if kind.__module__ == _DEEPSEEK:
        parameters = "self, hidden_states, gemm_output_zero_allocator=None, forward_batch=None"
        find_function(f"{_DEEPSEEK}:MoEGate.forward", parameters)
    elif len(inspect.signature(gate.forward).parameters) != 1:
        raise moegen.Error("it takes more than hidden states")


class _Gate:
    """Stands in for a gate's forward."""

    def __init__(self, module: Any, part: ServedGate) -> None:
        self._module, self._engine, self._part = module, module.forward, part
        self._gives_pair = False
        # By the dtype of the hidden states.
        self._dtypes: dict[torch.dtype, torch.dtype] = {}

    def _theirs(self, hidden: torch.Tensor) -> Any:
        output = self._engine(hidden)
        # A linear layer gives its bias too.
        self._gives_pair = isinstance(output, tuple) and len(output) == 2 and output[1] is None
        return output[0] if self._gives_pair else output

    def _learn_dtype(self, like: torch.Tensor) -> None:
        self._dtypes[like.dtype] = self._theirs(like.new_zeros(1, like.shape[-1])).dtype

    def _can_learn(self, like: torch.Tensor) -> bool:
        return not torch.compiler.is_compiling() and not kernels.is_capturing(like.device)

    def __call__(self, hidden_states: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        if hidden_states.dtype not in self._dtypes and self._can_learn(hidden_states):
            self._part.reason = failure_of(self._learn_dtype, hidden_states) or self._part.reason
        if (dtype := self._dtypes.get(hidden_states.dtype)) is None:
            if torch.compiler.is_compiling():
                leave_to_engine(self._part.what, "torch.compile traces it")
            return self._engine(hidden_states, *args, **kwargs)
        logits = self._part.logits(hidden_states, self._module.weight, dtype, self._theirs)
        return (logits, None) if self._gives_pair else logits


def replace(module: Any, part: ServedGate) -> None:
    _check(module)
    weight, gate = module.weight, _Gate(module, part)
    part.is_invariant = is_deterministic()
    part.is_engine_slow = True
    part.engine_rows = getattr(module, "tiny_router_gemm_max_tokens", 0)
    # SGLang may trace some batch sizes and not others, so the choice is made before any of them.
    if part.is_invariant:
        with torch.no_grad():
            for dtype in (
                (torch.bfloat16, torch.float16, torch.float32) if weight.element_size() == 4 else (weight.dtype,)
            ):
                failure_of(gate, weight.new_zeros((1, weight.shape[1]), dtype=dtype))
        part.reason = None if part.is_ours else part.reason

    def forward(hidden_states: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        return gate(hidden_states, *args, **kwargs)

    module.forward = forward
