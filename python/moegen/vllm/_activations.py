"""vLLM's activations, with a count of rows on the device. Rows from valid_rows on are neither read nor written.

Leading dimensions count as one run of rows.
"""

# ruff: noqa: A002

import torch

import moegen
from moegen._engines import kernels

# The largest that the kernels take. The limit clamps no finite value, and the cap changes none below 1e5 in f32.
_NO_LIMIT = torch.finfo(torch.float32).max
_NO_CAP = 1e9


def _make(formula: str, width: int, dtype: torch.dtype) -> moegen.Activation:
    return moegen.Activation(formula=formula, width=width, dtype=dtype)


def _as_rows(name: str, tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dim() == 2:
        return tensor
    try:
        return tensor.view(-1, tensor.shape[-1])
    except RuntimeError:
        raise moegen.InputError(
            f"{name} has the strides {tensor.stride()}, and its rows must be evenly spaced"
        ) from None


def _bound(value: float | None, unbounded: float) -> float:
    """vLLM says "no bound" with None, 0 or -1."""
    return unbounded if value is None or value <= 0 or value > unbounded else value


def _activate(
    formula: str, out: torch.Tensor, input: torch.Tensor, valid_rows: torch.Tensor | None, **constants: float | None
) -> None:
    """A constant of None has the formula's default."""
    if out.shape[:-1] != input.shape[:-1]:
        raise moegen.InputError(f"out has the shape {list(out.shape)}, whose rows are not input's, {list(input.shape)}")
    activation = kernels.kernel(_make, formula, out.shape[-1], input.dtype)
    activation(_as_rows("input", input), valid_rows=valid_rows, out=_as_rows("out", out), **constants)


def silu_and_mul_moe(out: torch.Tensor, input: torch.Tensor, valid_rows: torch.Tensor | None = None) -> None:
    """The formula silu_and_mul."""
    _activate("silu_and_mul", out, input, valid_rows)


def gelu_and_mul_moe(out: torch.Tensor, input: torch.Tensor, valid_rows: torch.Tensor | None = None) -> None:
    """The formula gelu_and_mul."""
    _activate("gelu_and_mul", out, input, valid_rows)


def gelu_tanh_and_mul_moe(out: torch.Tensor, input: torch.Tensor, valid_rows: torch.Tensor | None = None) -> None:
    """The formula gelu_tanh_and_mul."""
    _activate("gelu_tanh_and_mul", out, input, valid_rows)


def relu2_moe(out: torch.Tensor, input: torch.Tensor, valid_rows: torch.Tensor | None = None) -> None:
    """The formula relu2, whose input is as wide as its output."""
    _activate("relu2", out, input, valid_rows)


def silu_and_mul_with_clamp_moe(
    out: torch.Tensor,
    input: torch.Tensor,
    valid_rows: torch.Tensor | None = None,
    limit: float | None = None,
    alpha: float | None = 1.0,
    beta: float | None = 0.0,
) -> None:
    """The formula clamped_silu, with no clamp unless limit is above 0.

    With alpha 1.702 and beta 1 it is swigluoai_uninterleave.
    """
    _activate("clamped_silu", out, input, valid_rows, limit=_bound(limit, _NO_LIMIT), alpha=alpha, beta=beta)


def swigluoai_and_mul_moe(
    out: torch.Tensor,
    input: torch.Tensor,
    valid_rows: torch.Tensor | None = None,
    alpha: float | None = 1.702,
    limit: float | None = 7.0,
) -> None:
    """The formula swigluoai, whose gate is in the even columns. As in vLLM, None means the default."""
    _activate("swigluoai", out, input, valid_rows, alpha=alpha, limit=limit)


def swiglustep_and_mul_moe(
    out: torch.Tensor, input: torch.Tensor, valid_rows: torch.Tensor | None = None, limit: float | None = 7.0
) -> None:
    """The formula swiglustep. As in vLLM, None means the default."""
    _activate("swiglustep", out, input, valid_rows, limit=limit)


def situ_and_mul_moe(
    out: torch.Tensor,
    input: torch.Tensor,
    valid_rows: torch.Tensor | None = None,
    beta: float = 1.0,
    linear_beta: float | None = -1.0,
) -> None:
    """The formula situ. beta caps the gate, and linear_beta caps the other half if it is above 0."""
    if beta is None:
        raise moegen.InputError("beta must be a number above 0, not None")
    _activate("situ", out, input, valid_rows, gate_cap=beta, up_cap=_bound(linear_beta, _NO_CAP))
