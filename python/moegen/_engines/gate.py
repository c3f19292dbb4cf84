"""The gate of a served model."""

import torch

import moegen
from moegen._engines import kernels
from moegen._engines.fallback import leave_to_engine
from moegen._engines.tensors import has_plain_rows, is_settled


def _make(
    experts: int, size: int, hidden: torch.dtype, weights: torch.dtype, logits: torch.dtype, constant: bool
) -> moegen.Gate:
    return moegen.Gate(
        experts=experts,
        hidden_size=size,
        hidden_dtype=hidden,
        gate_dtype=weights,
        logits_dtype=logits,
        constant_tables=constant,
    )


def gate_logits(hidden: torch.Tensor, weights: torch.Tensor, dtype: torch.dtype) -> torch.Tensor | None:
    """The logits, or None where the engine's own GEMM is to run."""
    # An engine may reuse one trace for every row count, so a trace cannot choose by rows.
    if torch.compiler.is_compiling():
        leave_to_engine("the gate", "torch.compile traces it")
        return None
    key = *weights.shape, hidden.dtype, weights.dtype, dtype, is_settled(weights)
    if not has_plain_rows(hidden) or not weights.is_contiguous() or weights.device != hidden.device:
        reason: str | None = "its tensors are not plain matrices on one device"
    else:
        # Ahead of the test of rows, so that the engine's first large batch prepares for the small ones.
        reason = kernels.obstacle(hidden.device, _make, *key)
    if reason is not None:
        leave_to_engine("the gate", reason)
        return None
    gate: moegen.Gate = kernels.kernel(_make, *key)
    return gate(hidden, weights) if hidden.shape[0] <= gate.gate_rows else None
