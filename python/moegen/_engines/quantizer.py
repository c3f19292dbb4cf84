"""The fp8 quantiser ahead of each expert GEMM. Where it follows the norm or the activation, it becomes their ending."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import torch

import moegen
from moegen._engines import check, probe, tables
from moegen._engines.check.tally import Verdict
from moegen._engines.check.values import close_in_fp8
from moegen._engines.parts import Part

GROUP = 128
Quantized = tuple[torch.Tensor, torch.Tensor]


class Style(NamedTuple):
    """Whose arithmetic quantises, by groups and with row-major scales."""

    like: str
    power_of_two: bool
    # The engine's own function, from rows to their fp8 values and scales.
    engine: Callable[[torch.Tensor], Quantized]


def fields_of(like: str | None, power_of_two: bool) -> dict[str, Any]:
    return {} if like is None else {"quantize": "group", "quantize_like": like, "power_of_two_scales": power_of_two}


def key_of(style: Style | None) -> tuple[str | None, bool]:
    return (None, False) if style is None else (style.like, style.power_of_two)


class Producer(Part):
    """A part whose rows the engine may go on to quantise. `style` says how, once it has been seen to."""

    style: Style | None = None


def _make(size: int, dtype: torch.dtype, like: str, power_of_two: bool) -> moegen.Dispatch:
    return moegen.Dispatch(hidden_size=size, hidden_dtype=dtype, top_k=1, **fields_of(like, power_of_two))


def judge(ours: Quantized, rows: torch.Tensor, style: Style) -> Verdict:
    return close_in_fp8(ours, style.engine(rows))


def _compare(dispatch: moegen.Dispatch, like: torch.Tensor, counting: torch.Tensor, style: Style) -> None:
    rows = probe.rows_like(like)
    values, scales = dispatch(rows, counting[: len(rows), None])
    probe.require(judge((values, scales), rows, style), "fp8 values")


class ServedQuantizer(Part):
    # Only this one holds rows. An engine that runs a layer in pieces never ends it, and all layers' would stay.
    _latest: ClassVar["ServedQuantizer | None"] = None

    def __init__(self) -> None:
        super().__init__("the quantiser")
        self.forget()

    def forget(self) -> None:
        self._offer: tuple[Producer, torch.Tensor, Quantized | None] | None = None
        self._is_owed = False

    def offer(self, producer: Producer, rows: torch.Tensor, ahead: Quantized | None, is_written: bool = True) -> None:
        """`rows` are a producer's output, and `ahead` is what quantising them gives, if it has done that too."""
        if (latest := ServedQuantizer._latest) is not None:
            latest._offer = None
        ServedQuantizer._latest = self
        self._offer, self._is_owed = (producer, rows, ahead), not is_written

    def check_none_is_owed(self) -> None:
        if self._is_owed:
            raise moegen.Error("the engine read an activation that moe-gen gave only in fp8; turn MOEGEN_PLUGIN off")

    def quantize(self, rows: torch.Tensor, style: Style, *, alone: bool = True) -> Quantized | None:
        """None if the engine is to quantise. `alone` says whether a launch of its own may do it."""
        if self._offer is not None:
            producer, offered, ahead = self._offer
            if offered.data_ptr() == rows.data_ptr() and offered.shape == rows.shape:
                self.forget()
                if ahead is not None:
                    return ahead
                if producer.style is None:
                    producer.style = style
                    return None
        return self._alone(rows, style) if alone and 0 < len(rows) <= tables.COUNTING_LENGTH else None

    def _alone(self, rows: torch.Tensor, style: Style) -> Quantized | None:
        if (counting := tables.counting(rows.device)) is None:
            return None
        key = rows.shape[1], rows.dtype, *key_of(style)
        dispatch = self.admit(rows.device, _make, key, _compare, rows, counting, style)
        ours: Quantized | None = self.launch(dispatch, rows, counting[: len(rows), None])
        if check.is_on and ours is not None:
            check.compare("quantiser", rows, judge, ours, rows, style)
        return ours
