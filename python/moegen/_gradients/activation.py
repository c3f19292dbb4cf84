"""The activations' gradients. Each formula is a factor of g times one of u."""

import math
from collections.abc import Collection

import torch
from torch import Tensor

from moegen._gradients.rule import Gradients, Named, Rule, quantizing

# A function's values, and its slopes there.
Curve = tuple[Tensor, Tensor]


def _gated(x: Tensor, x_slope: Tensor | float, logit: Tensor, logit_slope: Tensor | float) -> Curve:
    """x * sigmoid(logit)."""
    gate = logit.sigmoid()
    return x * gate, gate * (x_slope + x * (-logit).sigmoid() * logit_slope)


def _soft_capped(x: Tensor, cap: float) -> Curve:
    tanh = (x / cap).tanh()
    return cap * tanh, 1 - tanh.square()


def _factor_of_g(formula: str, g: Tensor, constants: Named) -> Curve:
    if formula == "gelu_and_mul":
        below = (g * -math.sqrt(0.5)).erfc() / 2
        return g * below, below + g * (g.square() / -2).exp() / math.sqrt(2 * math.pi)
    if formula == "gelu_tanh_and_mul":
        slope, bend = math.sqrt(8 / math.pi), 0.044715 * g.square()
        return _gated(g, 1, slope * g * (1 + bend), slope * (1 + 3 * bend))
    if formula == "situ":
        return _gated(*_soft_capped(g, constants["gate_cap"]), g, 1)
    if formula == "silu_and_mul":
        return _gated(g, 1, g, 1)
    limit = constants["limit"]
    if formula == "swiglustep":
        values, slopes = _gated(g, 1, g, 1)
        return values.clamp(max=limit), slopes * (values <= limit)
    clamped = g.clamp(max=limit)
    values, slopes = _gated(clamped, 1, constants["alpha"] * clamped, constants["alpha"])
    return values, slopes * (g <= limit)


def _factor_of_u(formula: str, u: Tensor, constants: Named) -> tuple[Tensor, Tensor | float]:
    if formula == "situ":
        return _soft_capped(u, constants["up_cap"])
    if (limit := constants["limit"]) is None:
        return u, 1
    return u.clamp(-limit, limit) + (constants["beta"] or 0), u.abs() <= limit


class ActivationRule(Rule):
    kept = frozenset({"input", "valid_rows", "m_indices", "counts"})
    differentiable = frozenset({"output"})
    objection = staticmethod(quantizing)

    def gradients(self, named: Named, given: Gradients, _: Collection[str], /) -> Gradients:
        gradient = self._of_every_row(named["input"].float(), given["output"].float(), {**self.spec, **named})
        return {"input": gradient.to(named["input"].dtype).where(self._is_live(named)[:, None], 0)}

    def _of_every_row(self, x: Tensor, of_output: Tensor, constants: Named) -> Tensor:
        formula = self.spec["formula"]
        if formula == "relu2":
            return 2 * x.relu() * of_output
        is_paired = formula == "swigluoai"
        g, u = (x[:, 0::2], x[:, 1::2]) if is_paired else x.chunk(2, 1)
        (left, left_slope), (right, right_slope) = (
            _factor_of_g(formula, g, constants),
            _factor_of_u(formula, u, constants),
        )
        halves = [of_output * right * left_slope, of_output * left * right_slope]
        return torch.stack(halves, 2).flatten(1) if is_paired else torch.cat(halves, 1)

    def _is_live(self, named: Named) -> Tensor:
        """The other rows, and their gradients, may hold anything."""
        rows = named["input"].shape[0]
        index = torch.arange(rows, device=named["input"].device)
        is_live: Tensor = index < named.get("valid_rows", rows)
        if "m_indices" in named:
            is_live = is_live & (named["m_indices"] >= 0)
        if "counts" in named:
            capacity = rows // self.spec["experts"]
            is_live = is_live & (index[:capacity] < named["counts"][:, None]).flatten()
        return is_live
