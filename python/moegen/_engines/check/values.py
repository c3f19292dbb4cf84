"""Compares rows of numbers that may differ by rounding."""

import torch

import moegen
from moegen._engines.check.tally import Verdict


def close(ours: torch.Tensor, theirs: torch.Tensor, allowed: float) -> Verdict:
    """`allowed` is a share of a row's largest magnitude. A row counts only if the engine's is finite."""
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        raise moegen.Error("the engine gives another shape or dtype")
    least = torch.finfo(ours.dtype).tiny
    ours, theirs = (each.reshape(-1, each.shape[-1]).float() for each in (ours, theirs))
    error = (ours - theirs).abs().amax(1) / theirs.abs().amax(1).clamp(min=least)
    return Verdict(theirs.isfinite().all(1), ~(error <= allowed), error=error)
