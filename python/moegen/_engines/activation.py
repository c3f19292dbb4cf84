"""The activation between a served model's expert GEMMs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

import moegen
from moegen._engines import check, probe
from moegen._engines.check.tally import Verdict
from moegen._engines.check.values import ROUNDING, close, close_in_fp8
from moegen._engines.quantizer import Producer, Quantized, ServedQuantizer, fields_of, key_of

# Large enough that a clamp at 10 shows.
_PROBE_SCALE = 4


class Formula(NamedTuple):
    name: str
    round_factors: bool
    constants: tuple[tuple[str, float], ...] = ()


class Rows(NamedTuple):
    """Which rows the experts have written. The others hold anything."""

    # Gives a flag for each row. It is called only to compare with the engine.
    is_live: Callable[[], torch.Tensor]
    # A negative value for each row that is to be skipped, or the count of rows that are not.
    indices: torch.Tensor | None = None
    total: torch.Tensor | None = None


def _make(
    formula: Formula, width: int, dtype: torch.dtype, is_indexed: bool, like: str | None, power_of_two: bool
) -> moegen.Activation:
    fields: dict[str, Any] = dict(formula.constants) | fields_of(like, power_of_two)
    return moegen.Activation(
        formula=formula.name,
        width=width,
        dtype=dtype,
        round_factors=formula.round_factors,
        padding="indexed" if is_indexed else "none",
        **fields,
    )


def _judge(ours: Any, operand: torch.Tensor, rows: Rows | None, engine: Callable[[torch.Tensor], Any]) -> Verdict:
    theirs = engine(operand)
    verdict = close(ours, theirs, ROUNDING) if isinstance(ours, torch.Tensor) else close_in_fp8(ours, theirs)
    return verdict if rows is None else verdict._replace(is_live=verdict.is_live & rows.is_live())


def _compare(kernel: moegen.Activation, like: torch.Tensor, is_indexed: bool, engine: Callable[..., Any]) -> None:
    operand = _PROBE_SCALE * probe.rows_like(like)
    indices = like.new_zeros(len(operand), dtype=torch.int32) if is_indexed else None
    probe.require(_judge(kernel(operand, m_indices=indices), operand, None, engine), "activations")


class ServedActivation(Producer):
    def __init__(self, quantizer: ServedQuantizer, idle: str) -> None:
        super().__init__("the activation", idle=idle)
        self._quantizer = quantizer

    def into(
        self,
        out: torch.Tensor,
        operand: torch.Tensor,
        formula: Formula,
        rows: Rows,
        engine: Callable[[torch.Tensor], torch.Tensor],
    ) -> bool:
        """Says whether it ran. If the engine goes on to quantise `out`, only that gets the result."""
        if (style := self.style) is not None:
            key = formula, out.shape[1], *key_of(style)
            if (ahead := self._run(key, operand, rows, None, lambda x: style.engine(engine(x)))) is not None:
                self._quantizer.offer(self, out, ahead, is_written=False)
                return True
        self._quantizer.offer(self, out, None)
        return self._run((formula, out.shape[1], *key_of(None)), operand, rows, out, engine) is not None

    def in_fp8(
        self, operand: torch.Tensor, formula: Formula, like: str, rows: Rows, engine: Callable[..., Quantized]
    ) -> Quantized | None:
        """For an engine's kernel that quantises too. None if that is to run."""
        ours: Quantized | None = self._run((formula, operand.shape[1] // 2, like, False), operand, rows, None, engine)
        return ours

    def _run(
        self,
        what: tuple[Formula, int, str | None, bool],
        operand: torch.Tensor,
        rows: Rows,
        out: torch.Tensor | None,
        engine: Callable[[torch.Tensor], Any],
    ) -> Any:
        is_indexed = rows.indices is not None
        key = *what[:2], operand.dtype, is_indexed, *what[2:]
        kernel = self.admit(operand.device, _make, key, _compare, operand, is_indexed, engine)
        ours = self.launch(kernel, operand, rows.total, m_indices=rows.indices, out=out)
        if check.is_on and ours is not None:
            check.compare("activation", operand, _judge, ours, operand, rows, engine)
        return ours
