"""The steps around the experts' GEMMs, in plain torch."""

import torch

from bench.harness.checks import require, require_close

SCALE_GROUP = 128
LARGEST_E4M3 = 448
BF16_ROUNDING = 2**-8
E4M3_ROUNDING = 2**-4
# Enough to find a wrong kernel, and few enough to check in float64.
CHECKED_ROWS = 128


def checked_rows(rows: int) -> slice:
    """Evenly spread, with the last among them."""
    step = -(-rows // CHECKED_ROWS)
    return slice((rows - 1) % step, None, step)


def aligned_layout(ids: torch.Tensor, experts: int, alignment: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Each slot's position, and `m_indices`, where every expert starts at a multiple of `alignment`."""
    slots = ids.numel()
    sorted_ids, order = ids.flatten().sort(stable=True)
    counts = sorted_ids.bincount(minlength=experts)
    gaps = -counts % alignment
    places = torch.arange(slots, device=ids.device) + (gaps.cumsum(0) - gaps)[sorted_ids]
    length = slots + min(slots, experts) * (alignment - 1)
    m_indices = ids.new_full((length + -length % alignment,), -1).index_put((places,), sorted_ids)
    return places[order.argsort()].view_as(ids).int(), m_indices.int()


def combine(rows: torch.Tensor, positions: torch.Tensor, weights: torch.Tensor, shared: torch.Tensor) -> torch.Tensor:
    return (rows[positions].double() * weights.unsqueeze(-1)).sum(1) + shared


def rms_norm(values: torch.Tensor, weights: torch.Tensor, epsilon: float) -> torch.Tensor:
    return values * (values.square().mean(-1, keepdim=True) + epsilon).rsqrt() * weights


def require_quantized(quantized: torch.Tensor, scales: torch.Tensor, expected: torch.Tensor) -> None:
    """By groups. It allows for three roundings to bf16 before the one to fp8."""
    groups = expected.unflatten(-1, (-1, SCALE_GROUP))
    require_close("scales", scales, groups.abs().amax(-1) / LARGEST_E4M3, relative=3 * BF16_ROUNDING, absolute=0)
    quotients = groups / scales.unsqueeze(-1)
    errors = (quantized.double().view_as(groups) - quotients).abs()
    require((errors <= quotients.abs() * (E4M3_ROUNDING + 3 * BF16_ROUNDING) + 2**-9).all(), "wrong fp8 values")
