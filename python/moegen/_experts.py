"""From a token's chosen experts to its result: our kernels, around torch's grouped GEMM."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from moegen._activation import Activation
from moegen._combine import Combine
from moegen._dispatch import Dispatch
from moegen._errors import InputError
from moegen._kernel import Outputs

# Blocks of one slot leave no padding. The layout then gives each group's end and each row's expert as they are used.
SORT = "aligned"
BLOCK_SIZE = 1
# torch's grouped GEMM wants each row of a matrix to start at a multiple of 16 bytes.
_ROW_MULTIPLE = 8
_MOST_GROUPS = 1023


class ExpertWeights(NamedTuple):
    """The matrices are [experts, inputs, outputs], and the biases [experts, outputs]."""

    up: Tensor
    down: Tensor
    up_bias: Tensor | None = None
    down_bias: Tensor | None = None


def check_width(name: str, width: object, least: int = _ROW_MULTIPLE) -> None:
    if not isinstance(width, int) or width < least or width % _ROW_MULTIPLE:
        raise InputError(f"{name} must be a multiple of {_ROW_MULTIPLE} that is at least {least}, not {width!r}")


def check_count(experts: int) -> None:
    if experts > _MOST_GROUPS:
        raise InputError(f"torch's grouped GEMM takes at most {_MOST_GROUPS} experts on one rank, not {experts}")


class ExpertKernels:
    def __init__(
        self,
        hidden_size: int,
        width: int,
        top_k: int,
        dtype: torch.dtype,
        activation: Mapping[str, Any],
        **combine: Any,
    ) -> None:
        """`activation` and `combine` are further fields of those kernels."""
        rows: dict[str, Any] = {"hidden_size": hidden_size, "top_k": top_k, "hidden_dtype": dtype}
        self._dispatch = Dispatch(**rows)
        self._activation = Activation(**{**activation, "width": width, "dtype": dtype})
        # Under PDL a later kernel could start, in the memory of the freed temporaries, while this one still reads them.
        self._combine = Combine(**rows, **combine, pdl=False)

    def __call__(
        self, hidden: Tensor, weights: Tensor, order: Outputs, experts: ExpertWeights, **shared: Tensor
    ) -> Tensor:
        """`order` has the sort's outputs, and `shared` the combine's tensors for a shared expert."""
        (dispatched,) = self._dispatch(hidden, order.positions)
        projected = _project(dispatched, experts.up, experts.up_bias, order)
        activated = self._activation(projected, order.routed_rows)
        results = _project(activated, experts.down, experts.down_bias, order)
        return self._combine(results, order.positions, weights, **shared)[0]


def _project(rows: Tensor, matrices: Tensor, biases: Tensor | None, order: Outputs) -> Tensor:
    """Rows past the last expert's hold anything, and no kernel reads them. Their -1 picks the last bias."""
    product = torch._grouped_mm(rows, matrices, order.ends)
    if biases is None:
        return product
    if biases.requires_grad and torch.is_grad_enabled():
        biases = biases.float()  # Indexing sums its gradient row by row, and in bf16 a sum of ones stops at 256.
    return product.add_(biases[order.m_indices])


def without_rows(hidden: Tensor, inputs: Iterable[Tensor | None]) -> Tensor:
    """The empty result. Every input gets a gradient of 0, or this rank would miss the others' all-reduce."""
    return hidden + sum(one[:0].sum() for one in inputs if one is not None and one.requires_grad)
