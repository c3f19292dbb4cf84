"""vLLM's activations, with a count of rows on the device. Rows from valid_rows on are neither read nor written.

Leading dimensions count as one run of rows.
"""

# ruff: noqa: A002

import torch

import moegen
from moegen._engines import kernels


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


def _activate(
    formula: str, out: torch.Tensor, input: torch.Tensor, valid_rows: torch.Tensor | None, **constants: float
) -> None:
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
    *,
    limit: float,
    alpha: float = 1.0,
    beta: float = 0.0,
) -> None:
    """The formula clamped_silu. With alpha 1.702 and beta 1 it is swigluoai_uninterleave."""
    _activate("clamped_silu", out, input, valid_rows, limit=limit, alpha=alpha, beta=beta)


def swigluoai_and_mul_moe(
    out: torch.Tensor,
    input: torch.Tensor,
    valid_rows: torch.Tensor | None = None,
    *,
    alpha: float = 1.702,
    limit: float = 7.0,
) -> None:
    """The formula swigluoai, whose gate is in the even columns."""
    _activate("swigluoai", out, input, valid_rows, alpha=alpha, limit=limit)


def swiglustep_and_mul_moe(
    out: torch.Tensor, input: torch.Tensor, valid_rows: torch.Tensor | None = None, *, limit: float = 7.0
) -> None:
    """The formula swiglustep."""
    _activate("swiglustep", out, input, valid_rows, limit=limit)


def situ_and_mul_moe(
    out: torch.Tensor, input: torch.Tensor, valid_rows: torch.Tensor | None = None, *, beta: float, linear_beta: float
) -> None:
    """The formula situ. beta caps the gate and linear_beta the other half; both must be above 0."""
    _activate("situ", out, input, valid_rows, gate_cap=beta, up_cap=linear_beta)
