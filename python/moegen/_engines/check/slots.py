"""Compares two sorts into blocks. The order of an expert's slots is free."""

from collections.abc import Sequence

import torch

from moegen._engines.check.tally import Verdict


def _places(slots: int, block_size: int, result: Sequence[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
    """How often each slot is placed and with which expert, and how many places hold neither a slot nor padding."""
    held, owners, total = (tensor.long() for tensor in result)
    place = torch.arange(len(held), device=held.device)
    is_used = place < total
    is_stray = is_used & ((held < 0) | (held > slots))
    # All else goes to the padding's index, which is then dropped.
    held = held.masked_fill(is_stray | ~is_used, slots)
    facts = torch.stack([torch.ones_like(held), owners[(place // block_size).clamp(max=len(owners) - 1)]], 1)
    return facts.new_zeros(slots + 1, 2).index_add_(0, held, facts)[:slots], is_stray.sum()


def same_blocks(
    ids: torch.Tensor, block_size: int, ours: Sequence[torch.Tensor], theirs: Sequence[torch.Tensor]
) -> Verdict:
    """Each result is the sorted slots, each block's expert, and the number of places in use."""
    (places, strays), (their_places, their_strays) = (_places(ids.numel(), block_size, each) for each in (ours, theirs))
    is_routed = ids.long() >= 0
    differs = ((places != their_places).any(1).view(ids.shape) & is_routed).any(1)
    # These belong to no row, so they count against all. Padding rows may or may not take up places.
    is_malformed = (strays != their_strays) | ((ours[2] != theirs[2]) & is_routed.all())
    return Verdict(is_routed.any(1), differs | is_malformed)
