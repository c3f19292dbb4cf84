"""The batches on which a layer's parts are compared with the engine's.

A model's own tensors would hide too much: warm-up rows are all alike, and a bias may be 0. So a router's batch brings a
bias that changes the choice, and has only rows whose winners no rounding can change.
"""

import functools
from collections.abc import Sequence

import torch

import moegen
from moegen._engines.check.tally import Verdict
from moegen._engines.routing import Spec

ROWS = 48
LIVE_ROWS = 43  # the others are padding, where a router is told of any

_FEW_ROWS = 8
_CANDIDATES = 1024
# Relative errors. An engine may round each of several steps to 16 bits, or use the hardware's tanh.
_ERROR_16_BITS = 2**-6
_ERROR_32_BITS = 2**-9

SCORES = {
    "softmax": lambda logits: logits.softmax(1),
    "sigmoid": torch.sigmoid,
    "sqrtsoftplus": lambda logits: torch.nn.functional.softplus(logits).sqrt(),
}


def normal(*shape: int, seed: int) -> torch.Tensor:
    """On the CPU, and exact in bf16. The engine's random numbers are left alone."""
    generator = torch.Generator("cpu").manual_seed(seed)
    return torch.randn(*shape, generator=generator, dtype=torch.float32, device="cpu").bfloat16().float()


@functools.lru_cache(maxsize=16)
def _rows(shape: tuple[int, ...], seed: int) -> torch.Tensor:
    return normal(_FEW_ROWS, *shape, seed=seed)


def rows_like(like: torch.Tensor, seed: int = 0) -> torch.Tensor:
    """A few random rows, each with the shape of one of `like`'s."""
    return _rows(tuple(like.shape[1:]), seed).to(like, copy=True)


def skewed_ids(like: torch.Tensor, experts: int) -> torch.Tensor:
    """Few experts get most slots, so that some fill several blocks and others none."""
    draws = normal(ROWS, like.shape[-1], seed=0).abs().square() * experts / 8
    return (draws.long() % experts).to(like.dtype).to(like.device)


def require(verdict: Verdict, what: str) -> None:
    if not verdict.is_live.all() or verdict.differs.any():
        raise moegen.Error(f"the engine gives other {what} on a probe batch")


def in_place_of(tensor: torch.Tensor | None, values: torch.Tensor) -> torch.Tensor | None:
    """The values as a tensor of the same kind, so that the same kernels run."""
    if tensor is None:
        return None
    # Cast on the host, so that no kernel writes what may be read as a constant table.
    placed = values.to(tensor.dtype).to(tensor.device)
    return torch.nn.Parameter(placed, requires_grad=False) if isinstance(tensor, torch.nn.Parameter) else placed


def _lead(values: torch.Tensor, errors: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Which values are a row's best, and by how many times their errors they lead the others."""
    chosen = torch.zeros_like(values, dtype=torch.bool).scatter_(1, values.topk(count).indices, True)
    gap = values.masked_fill(~chosen, torch.inf).amin(1) - values.masked_fill(chosen, -torch.inf).amax(1)
    low, high = (values - errors).masked_fill(~chosen, torch.inf), (values + errors).masked_fill(chosen, -torch.inf)
    return chosen, torch.where(gap.isinf(), gap, gap / (gap - low.amin(1) + high.amax(1)))


def _firmness(spec: Spec, scores: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """For each row, 1 if rounding cannot change its winners, and less the nearer it is to a tie."""
    if spec.bias == "none":
        bias = torch.zeros_like(bias)
    keys = (scores + bias).unflatten(1, (spec.groups, -1))
    errors = _ERROR_16_BITS * (scores + bias.abs()).view_as(keys)
    best, where = keys.topk(1 if spec.bias == "none" or keys.shape[2] == 1 else 2)
    kept, group_lead = _lead(best.sum(2), errors.gather(2, where).sum(2), spec.groups_kept)
    _, lead = _lead(keys.masked_fill(~kept[..., None], -torch.inf).flatten(1), errors.flatten(1), spec.top_k)
    return torch.minimum(group_lead, lead).clamp(max=1)


@functools.lru_cache(maxsize=8)
def batch(spec: Spec) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Logits, a bias and an image bias, on the CPU."""
    logits = normal(_CANDIDATES, spec.experts, seed=0) * (1.25 + normal(_CANDIDATES, 1, seed=1).abs())
    # The last winner's logit is a little below 0, where a sigmoid is not flat.
    logits -= logits.topk(spec.top_k).values[:, -1:] + normal(_CANDIDATES, 1, seed=2).abs()
    logits = logits.to(spec.logits_dtype)
    scores = SCORES[spec.score](logits.float())
    spread = 0.25 * scores.topk(spec.top_k).values[:, -1].median()
    bias, bias_vl = ((spread * normal(spec.experts, seed=seed)).bfloat16().float() for seed in (3, 4))
    firmness = _firmness(spec, scores, bias)
    if spec.vl_bias != "none":
        firmness = torch.minimum(firmness, _firmness(spec, scores, bias_vl))
    return logits[firmness.argsort(descending=True, stable=True)[:ROWS]], bias, bias_vl


def in_order(routed: Sequence[torch.Tensor], top_k: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Routed columns come in any order, and shared ones after them."""
    weights, ids = routed[0], routed[1].long()
    order = torch.arange(ids.shape[1], device=ids.device).repeat(len(ids), 1)
    order[:, :top_k] = ids[:, :top_k].argsort(1)
    return weights.gather(1, order), ids.gather(1, order)


def allowed_errors(spec: Spec, weights: torch.Tensor) -> torch.Tensor:
    """How far rounding may move each weight."""
    error = _ERROR_32_BITS if spec.logits_dtype is torch.float32 else _ERROR_16_BITS
    return error * (weights.abs() + weights[:, : spec.top_k].abs().amax(1, keepdim=True) / 4)


def check_routed(spec: Spec, ours: Sequence[torch.Tensor], theirs: Sequence[torch.Tensor]) -> None:
    """Each result starts with weights and ids."""
    if type(ours) is not type(theirs) or [part.shape for part in ours] != [part.shape for part in theirs]:
        raise moegen.Error("the engine gives outputs of another form on a probe batch")
    (weights, ids), (their_weights, their_ids) = (
        in_order([part.cpu() for part in routed[:2]], spec.top_k) for routed in (ours, theirs)
    )
    # The engines leave anything in a padding row's weights and shared columns.
    live = ids[:, 0] >= 0
    if not torch.equal(ids[:, : spec.top_k], their_ids[:, : spec.top_k]) or (ids != their_ids)[live].any():
        raise moegen.Error("the engine chooses other experts on a probe batch")
    if not ((weights - their_weights).abs() <= allowed_errors(spec, weights))[live].all():
        raise moegen.Error("the engine gives other weights on a probe batch")
