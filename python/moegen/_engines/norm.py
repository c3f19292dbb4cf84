"""The norm in front of a served MoE layer."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

import moegen
from moegen._engines import check, probe, quantizer
from moegen._engines.check.tally import Verdict, either
from moegen._engines.check.values import ROUNDING, close
from moegen._engines.quantizer import Producer, ServedQuantizer, Style
from moegen._engines.tensors import is_settled

# The normed rows, and the new residual if there is an old one.
Normed = tuple[torch.Tensor, ...]


class NormCall(NamedTuple):
    """An RMSNorm, but for the rows that it is given."""

    style: str
    residual: torch.Tensor | None
    weights: torch.Tensor
    epsilon: float
    # The engine's own, from rows and a residual. It may overwrite both.
    engine: Callable[[torch.Tensor, torch.Tensor | None], Normed]

    @property
    def key(self) -> tuple[str, bool, bool]:
        return self.style, self.residual is not None, is_settled(self.weights)

    @staticmethod
    def fields(style: str, add_residual: bool, is_constant: bool) -> dict[str, Any]:
        return {"norm": style, "add_residual": add_residual, "constant_tables": is_constant}

    @property
    def arguments(self) -> dict[str, Any]:
        return {"residual": self.residual, "norm_weights": self.weights, "norm_epsilon": self.epsilon}

    def for_probe(self, like: torch.Tensor) -> "NormCall":
        return self._replace(residual=None if self.residual is None else probe.rows_like(like, seed=5))

    def normed_of(self, outputs: moegen.Outputs) -> Normed:
        return (outputs.normed,) if self.residual is None else (outputs.normed, outputs.new_residual)

    def judge(self, ours: Sequence[torch.Tensor], rows: torch.Tensor, allowed: float = ROUNDING) -> Verdict:
        theirs = self.engine(rows.clone(), None if self.residual is None else self.residual.clone())
        return either(*(close(*pair, allowed) for pair in zip(ours, theirs, strict=True)))


def _make(size: int, dtype: torch.dtype, norm: tuple[str, bool, bool], like: str | None, pow2: bool) -> moegen.Norm:
    fields = NormCall.fields(*norm) | quantizer.fields_of(like, pow2)
    return moegen.Norm(hidden_size=size, hidden_dtype=dtype, **fields)


def _judge(outputs: moegen.Outputs, rows: torch.Tensor, call: NormCall, style: Style | None) -> Verdict:
    verdict = call.judge(call.normed_of(outputs), rows)
    if style is None:
        return verdict
    return either(verdict, quantizer.judge((outputs.quantized, outputs.scales), outputs.normed, style))


def _compare(norm: moegen.Norm, like: torch.Tensor, call: NormCall, style: Style | None) -> None:
    rows, call = probe.rows_like(like), call.for_probe(like)
    probe.require(_judge(norm(rows, **call.arguments), rows, call, style), "normed rows")


class ServedNorm(Producer):
    def __init__(self, quantizer: ServedQuantizer) -> None:
        super().__init__("the norm", idle="it does not come right before the layer, in a form that moe-gen knows")
        self._quantizer = quantizer

    def run(self, rows: torch.Tensor, call: NormCall) -> Normed:
        style = self.style
        key = rows.shape[1], rows.dtype, call.key, *quantizer.key_of(style)
        norm = self.admit(rows.device, _make, key, _compare, rows, call, style)
        if (outputs := self.launch(norm, rows, **call.arguments)) is None:
            return call.engine(rows, call.residual)
        if check.is_on:
            check.compare("norm", rows, _judge, outputs, rows, call, style)
        self._quantizer.offer(self, outputs.normed, None if style is None else (outputs.quantized, outputs.scales))
        return call.normed_of(outputs)
