"""The gate of a served model."""

from collections.abc import Callable
from typing import Any

import torch

import moegen
from moegen._engines import check, kernels, probe
from moegen._engines.check.tally import Verdict
from moegen._engines.check.values import close
from moegen._engines.fallback import leave_to_engine
from moegen._engines.parts import Part
from moegen._engines.tensors import has_plain_rows, is_settled

# Of the largest logit. An engine may round partial sums, and the result, to 16 bits.
_ALLOWED_ERROR = 2**-6


def _make(
    experts: int,
    size: int,
    hidden: torch.dtype,
    weights: torch.dtype,
    logits: torch.dtype,
    constant: bool,
    invariant: bool,
) -> moegen.Gate:
    return moegen.Gate(
        experts=experts,
        hidden_size=size,
        hidden_dtype=hidden,
        gate_dtype=weights,
        logits_dtype=logits,
        constant_tables=constant,
        batch_invariant=invariant,
    )


def _compare(gate: moegen.Gate, like: torch.Tensor, weights: torch.Tensor, engine: Callable[..., Any]) -> None:
    hidden = probe.normal(gate.gate_rows, like.shape[1], seed=0).to(like)
    ours, theirs = gate(hidden, weights), engine(hidden)
    if not isinstance(theirs, torch.Tensor) or (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        raise moegen.Error("the engine gives logits of another shape or dtype on a probe batch")
    ours, theirs = ours.cpu().float(), theirs.cpu().float()
    allowed = _ALLOWED_ERROR * float(theirs.nan_to_num(0, 0, 0).abs().max())
    if not torch.allclose(ours, theirs, rtol=0, atol=allowed, equal_nan=True):
        raise moegen.Error("the engine gives other logits on a probe batch")


def _judge(ours: torch.Tensor, hidden: torch.Tensor, engine: Callable[..., Any]) -> Verdict:
    return close(ours, engine(hidden), _ALLOWED_ERROR)


class ServedGate(Part):
    def __init__(self, reason: str | None = None) -> None:
        super().__init__("the gate", reason, idle="torch.compile traces it, or the model did not call it")
        # If so, it takes every row count, and sums in one order.
        self.is_invariant = False
        self._for_every_call: dict[tuple[torch.dtype, ...], moegen.Gate] = {}

    def logits(
        self, hidden: torch.Tensor, weights: torch.Tensor, dtype: torch.dtype, engine: Callable[..., Any]
    ) -> torch.Tensor | None:
        """The logits, or None where the engine's own GEMM is to run. `engine` is that, from hidden states to logits."""
        logits = self._logits(hidden, weights, dtype, engine)
        if check.is_on and logits is not None:
            check.compare("gate", hidden, _judge, logits, hidden, engine)
        return logits

    def _logits(
        self, hidden: torch.Tensor, weights: torch.Tensor, dtype: torch.dtype, engine: Callable[..., Any]
    ) -> torch.Tensor | None:
        # Once it has run, no call may take another way: not in a trace, and not for its strides.
        if (settled := self._for_every_call.get((hidden.dtype, weights.dtype, dtype))) is not None:
            return settled(hidden.flatten(0, -2).contiguous(), weights).unflatten(0, hidden.shape[:-1])
        # An engine may reuse one trace for every row count, so a trace cannot choose by rows. Nor does it record
        # anything, since vLLM runs traces that an earlier process has saved.
        if torch.compiler.is_compiling():
            leave_to_engine(self.what, "torch.compile traces it")
            return None
        # One kernel for every call cannot count on the weights staying settled.
        is_constant = is_settled(weights) and not self.is_invariant
        key = *weights.shape, hidden.dtype, weights.dtype, dtype, is_constant, self.is_invariant
        # Ahead of the test of rows, so that the engine's first large batch prepares for the small ones.
        if (reason := self._why_not(hidden, weights, key, engine)) is not None:
            self.leave(reason)
            return None
        self.is_ours = True
        gate: moegen.Gate = kernels.kernel(_make, *key)
        if self.is_invariant:
            self._for_every_call[hidden.dtype, weights.dtype, dtype] = gate
        return gate(hidden, weights) if self.is_invariant or hidden.shape[0] <= gate.gate_rows else None

    def _why_not(
        self, hidden: torch.Tensor, weights: torch.Tensor, key: tuple[object, ...], engine: Callable[..., Any]
    ) -> str | None:
        if not has_plain_rows(hidden) or not weights.is_contiguous() or weights.device != hidden.device:
            return "its tensors are not plain matrices on one device"
        return kernels.obstacle(hidden.device, _make, *key) or self.objection(
            key, hidden.device, _compare, kernels.kernel(_make, *key), hidden, weights, engine
        )
