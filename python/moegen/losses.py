"""A router's losses, from the sums that `moegen.Balance` gives. None includes its coefficient.

`prob_sums` and `counts` are [sequences, experts]. Reduce the sums over ranks first, as your framework would.
"""

import torch
from torch import Tensor

from moegen._errors import InputError

__all__ = ["bias_step", "megatron_balance", "torchtitan_balance", "transformers_balance", "z_loss"]


def _check_shapes(counts: Tensor, prob_sums: Tensor | None = None) -> None:
    """Other shapes would broadcast, and give a wrong loss."""
    if counts.dim() != 2:
        raise InputError(f"counts must be [sequences, experts], not {list(counts.shape)}; join sums with torch.cat")
    if prob_sums is not None and (prob_sums.dim() != 2 or prob_sums.shape[1] != counts.shape[1]):
        raise InputError(f"prob_sums must be [sequences, {counts.shape[1]}], not {list(prob_sums.shape)}")


def _length(live_rows: Tensor, sequences: int = 1) -> Tensor:
    return (live_rows.sum() // sequences).clamp(min=1).float()


def megatron_balance(prob_sums: Tensor, counts: Tensor, live_rows: Tensor, top_k: int) -> Tensor:
    """Megatron's `aux_loss` for one sequence, and its `seq_aux_loss` for several."""
    _check_shapes(counts, prob_sums)
    sequences, experts = counts.shape
    return (prob_sums * counts).sum() * (experts / (top_k * sequences) / _length(live_rows, sequences).square())


def torchtitan_balance(prob_sums: Tensor, counts: Tensor, denominator: Tensor | float) -> Tensor:
    """Each sequence is one of torchtitan's microbatches. `denominator` is the step's number of tokens."""
    _check_shapes(counts, prob_sums)
    frequencies = counts * (counts.shape[1] / counts.sum(1, keepdim=True).clamp(min=1))
    return (prob_sums * frequencies).sum() / denominator


def transformers_balance(prob_sums: Tensor, counts: Tensor, live_rows: Tensor) -> Tensor:
    """It pools what it is given, so join the sums of all layers with `torch.cat`."""
    _check_shapes(counts, prob_sums)
    return (prob_sums.sum(0) * counts.sum(0)).sum() * (counts.shape[1] / _length(live_rows).square())


def z_loss(z_sums: Tensor, live_rows: Tensor) -> Tensor:
    """The mean of the rows' squared logsumexp."""
    return z_sums.sum() / _length(live_rows)


def bias_step(counts: Tensor) -> Tensor:
    """1 for each expert with fewer rows than the mean, and -1 for each with more. Add it to the bias, times a rate."""
    _check_shapes(counts)
    loads = counts.sum(0)
    return torch.sign(loads.sum() - loads * len(loads)).float()
