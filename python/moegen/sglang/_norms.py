"""SGLang's RMSNorm, where it comes before an MoE block or may be given one's pending sum."""

from typing import Any

import torch

from moegen._engines.norm import NormCall, Normed, ServedNorm
from moegen.sglang._layer import note_norm_of
from moegen.sglang._pending import PendingSum

_PLAIN = {"cast_x_before_out_mul": False, "fp32_residual": False, "override_orig_dtype": None}
_PLAIN |= {"variance_size_override": None, "has_weight": True}


def is_plain(module: object) -> bool:
    return type(module).__name__ == "RMSNorm" and all(getattr(module, k, v) == v for k, v in _PLAIN.items())


def replace(norm: Any, part: ServedNorm | None) -> None:
    """`part` is that of the block which follows the norm, if one does."""
    engine = norm.forward

    def theirs(rows: torch.Tensor, residual: torch.Tensor | None) -> Normed:
        return (engine(rows),) if residual is None else tuple(engine(rows, residual))

    def forward(x: torch.Tensor, residual: torch.Tensor | None = None, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling():
            return engine(x, residual, *args, **kwargs)
        # Further arguments add to the residual, or quantise.
        is_usual = all(each is None for each in (*args, *kwargs.values(), getattr(norm, "_quant_linear", None)))
        normed = None
        if isinstance(x, PendingSum):
            normed = (
                x.through(NormCall("sglang", residual, norm.weight, norm.variance_epsilon, theirs))
                if is_usual
                else None
            )
            x = x if normed else x.value()
        else:
            note_norm_of(x)
        if normed is None and part is not None and is_usual and x.dim() == 2 and len(x):
            normed = part.run(x, NormCall("sglang", residual, norm.weight, norm.variance_epsilon, theirs))
        if normed is None:
            return engine(x, residual, *args, **kwargs)
        return normed[0] if residual is None else normed

    norm.forward = forward
