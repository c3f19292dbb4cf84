"""The activations in torch, with moe-gen's default constants."""

from collections.abc import Callable

import torch
from torch.nn.functional import gelu, silu

Formula = Callable[[torch.Tensor], torch.Tensor]
Gated = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def _on_halves(formula: Gated) -> Formula:
    return lambda x: formula(*x.chunk(2, dim=1))


def _clamped(gate: torch.Tensor, up: torch.Tensor, limit: float, alpha: float, beta: float) -> torch.Tensor:
    gate = gate.clamp(max=limit)
    return gate * (alpha * gate).sigmoid() * (up.clamp(-limit, limit) + beta)


def _swigluoai(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    return _clamped(gate, up, limit=7.0, alpha=1.702, beta=1.0)


def _soft_cap(x: torch.Tensor, cap: float) -> torch.Tensor:
    return cap * (x / cap).tanh()


FORMULAS: dict[str, Formula] = {
    "silu_and_mul": _on_halves(lambda gate, up: silu(gate) * up),
    "gelu_and_mul": _on_halves(lambda gate, up: gelu(gate) * up),
    "gelu_tanh_and_mul": _on_halves(lambda gate, up: gelu(gate, approximate="tanh") * up),
    "relu2": lambda x: x.relu().square(),
    "clamped_silu": _on_halves(lambda gate, up: _clamped(gate, up, limit=10.0, alpha=1.0, beta=0.0)),
    "swigluoai_uninterleave": _on_halves(_swigluoai),
    "swigluoai": lambda x: _swigluoai(x[:, 0::2], x[:, 1::2]),
    "swiglustep": _on_halves(lambda gate, up: silu(gate).clamp(max=7.0) * up.clamp(-7.0, 7.0)),
    "situ": _on_halves(lambda gate, up: _soft_cap(gate, 4.0) * gate.sigmoid() * _soft_cap(up, 25.0)),
}
