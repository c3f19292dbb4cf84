"""Which choices of experts rounding can explain."""

import torch

from moegen._engines import probe
from moegen._engines.routing import Routing

_IMAGE_TOKENS = 5
# Of a score and its bias. Kernels use the hardware's approximate functions, even for f32.
_LEAST_ERROR = 2**-12
# A sigmoid made from tanh, and the root of log(1 + exp(x)), are off by this much however small they are.
_ABSOLUTE_ERRORS = {"softmax": 0.0, "sigmoid": 2**-16, "sqrtsoftplus": 2**-12}


def _best(values: torch.Tensor, rank: int) -> torch.Tensor:
    """Each row's value of that rank, counted from 1."""
    return torch.nn.functional.pad(values, (0, 1), value=-torch.inf).topk(rank).values[:, -1:]


class Ties:
    """The range that each expert's key may have after rounding."""

    def __init__(self, routing: Routing) -> None:
        spec, given, logits = routing.spec, routing.arguments, routing.logits
        self._spec, self._expert_map = spec, given.get("expert_map")
        scores = probe.SCORES[spec.score](logits.float())
        bias = given.get("bias", scores.new_zeros(1))
        self._is_ranked = torch.full_like(scores[:, 0], spec.select != "table", dtype=torch.bool)
        if "bias_vl" in given:
            place = given["token_ids"].long() - given["image_token_lo"]
            is_image = (place >= 0) & (place < _IMAGE_TOKENS)
            bias = torch.where(is_image[:, None], given["bias_vl"], bias)
            self._is_ranked |= is_image
        # Torch code rounds the score, the key and a group's sum to the logits' dtype.
        limits = torch.finfo(logits.dtype)
        errors = max(1.5 * limits.eps, _LEAST_ERROR) * (scores + bias.abs() + limits.tiny)
        errors += _ABSOLUTE_ERRORS[spec.score] + torch.finfo(torch.float32).tiny
        self._low, self._high = (
            keys.unflatten(1, (spec.groups, -1)) for keys in (scores + bias - errors, scores + bias + errors)
        )

    def allow(self, ids: torch.Tensor) -> torch.Tensor:
        """For each row, whether keys within their ranges can choose these experts."""
        spec, names = self._spec, self._expert_map
        if names is None:
            names = torch.arange(spec.experts, device=ids.device)
        chosen = (ids[:, :, None] == names).any(1).view_as(self._low)
        is_allowed = self._is_ranked & (chosen.sum((1, 2)) == spec.top_k)
        rivals = ~chosen
        if spec.groups_kept < spec.groups:
            top = 1 if spec.bias == "none" else min(2, chosen.shape[2])
            low, high = (keys.topk(top).values.sum(2) for keys in (self._low, self._high))
            # The groups that must have been kept: those that were chosen from, and those that clearly beat one of them.
            is_used = chosen.any(2)
            is_kept = is_used | (low > high.masked_fill(~is_used, torch.inf).amin(1, keepdim=True))
            is_kept |= low > _best(high, spec.groups_kept + 1)
            is_allowed &= is_kept.sum(1) <= spec.groups_kept
            rivals &= is_kept[:, :, None]
        weakest = self._high.masked_fill(~chosen, torch.inf).amin((1, 2))
        return is_allowed & (weakest >= self._low.masked_fill(~rivals, -torch.inf).amax((1, 2)))
