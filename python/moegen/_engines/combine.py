"""The back of a served layer: the sum of each token's results, the shared expert, and the next norm."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

import moegen
from moegen._engines import check, probe
from moegen._engines.check.tally import Verdict
from moegen._engines.check.values import ROUNDING, close
from moegen._engines.norm import NormCall, Normed
from moegen._engines.parts import Part

# An engine rounds the sum, its product with the scale, and that plus the shared expert. Those may partly cancel.
_ERROR = 2 * ROUNDING


class Unsummed(NamedTuple):
    """What the experts leave."""

    outputs: torch.Tensor  # [rows, K, H], weighted already
    # Negative for a slot whose output was not written. None if every one was.
    positions: torch.Tensor | None
    scale: float
    shared: torch.Tensor | None
    # The engine's own sum over K, times the scale. It writes to its second argument, and returns that.
    engine: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
    # Where the engine skips the slots whose id is negative. The check goes by these, and does not trust `positions`.
    ids: torch.Tensor | None = None

    def by_engine(self, out: torch.Tensor | None = None) -> torch.Tensor:
        outputs = self.outputs
        if self.positions is not None:
            outputs = outputs.masked_fill(self.positions[:, :, None] < 0, 0)
        summed = self.engine(outputs, outputs.new_empty(outputs.shape[::2]) if out is None else out)
        return summed if self.shared is None else summed.add_(self.shared)


def _make(
    top_k: int, size: int, dtype: torch.dtype, add_shared: bool, norm: tuple[str, bool, bool] | None
) -> moegen.Combine:
    fields: dict[str, Any] = {} if norm is None else NormCall.fields(*norm)
    return moegen.Combine(
        hidden_size=size, hidden_dtype=dtype, top_k=top_k, by_slot=True, weighted=False, add_shared=add_shared, **fields
    )


def _arguments(parts: Unsummed, norm: NormCall | None) -> dict[str, Any]:
    given = {"positions": parts.positions, "shared_output": parts.shared, "scale": parts.scale}
    return given if norm is None else given | norm.arguments


def _judge(ours: moegen.Outputs, parts: Unsummed, norm: NormCall | None) -> Verdict:
    theirs = (parts if parts.ids is None else parts._replace(positions=parts.ids)).by_engine()
    return close(ours.combined, theirs, _ERROR) if norm is None else norm.judge(norm.normed_of(ours), theirs, _ERROR)


def _compare(combine: moegen.Combine, like: Unsummed, norm: NormCall | None) -> None:
    row = like.outputs[:, 0]
    shared = None if like.shared is None else probe.rows_like(row, seed=6)
    parts = like._replace(outputs=probe.rows_like(like.outputs), positions=None, shared=shared, ids=None)
    norm = None if norm is None else norm.for_probe(row)
    probe.require(_judge(combine(parts.outputs, **_arguments(parts, norm)), parts, norm), "sums")


class ServedSum(Part):
    def __init__(self, idle: str) -> None:
        super().__init__("the sum", idle=idle)
        self.has_norm = False

    def run(self, parts: Unsummed, out: torch.Tensor | None = None) -> torch.Tensor:
        if (ours := self._run(parts, None, None if out is None else (out,))) is not None:
            return ours.combined
        return parts.by_engine(out)

    def with_norm(self, parts: Unsummed, norm: NormCall) -> Normed:
        if (ours := self._run(parts, norm, None)) is None:
            return norm.engine(self.run(parts), norm.residual)
        self.has_norm = True
        return norm.normed_of(ours)

    def _run(self, parts: Unsummed, norm: NormCall | None, out: tuple[torch.Tensor] | None) -> moegen.Outputs | None:
        outputs = parts.outputs
        key = *outputs.shape[1:], outputs.dtype, parts.shared is not None, None if norm is None else norm.key
        combine = self.admit(outputs.device, _make, key, _compare, parts, norm)
        ours: moegen.Outputs | None = self.launch(combine, outputs, out=out, **_arguments(parts, norm))
        if check.is_on and ours is not None:
            check.compare("sum", outputs, _judge, ours, parts, norm)
        return ours
