"""Compares rows of numbers that may differ by rounding."""

from collections.abc import Sequence

import torch

import moegen
from moegen._engines.check.tally import Verdict

# Of a row's largest magnitude. An engine may round several steps, and the result, to 16 bits.
ROUNDING = 2**-6
# Of each value. With three bits of fraction, two roundings of nearly the same number are this far apart at most.
_FP8_STEP = 1 / 7


def close(ours: torch.Tensor, theirs: torch.Tensor, allowed: float, step: float = 0) -> Verdict:
    """`allowed` is a share of a row's largest magnitude, beyond a `step` that is a share of each value.

    A row counts only if the engine's is finite.
    """
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        raise moegen.Error("the engine gives another shape or dtype")
    least = torch.finfo(ours.dtype).tiny
    ours, theirs = (each.reshape(-1, each.shape[-1]).float() for each in (ours, theirs))
    errors, sizes = (ours - theirs).abs(), theirs.abs()
    error = (errors.sub_(sizes, alpha=step).amax(1).clamp(min=0)) / sizes.amax(1).clamp(min=least)
    return Verdict(theirs.isfinite().all(1), ~(error <= allowed), error=error)


def close_in_fp8(ours: Sequence[torch.Tensor], theirs: Sequence[torch.Tensor]) -> Verdict:
    """Each is fp8 values, and the scales of their groups."""
    if [(a.shape, a.dtype) for a in ours] != [(b.shape, b.dtype) for b in theirs]:
        raise moegen.Error("the engine gives another shape or dtype")
    a, b = (
        (values.float().unflatten(1, (scales.shape[1], -1)) * scales[:, :, None]).flatten(1)
        for values, scales in (ours, theirs)
    )
    return close(a, b, ROUNDING, _FP8_STEP)
