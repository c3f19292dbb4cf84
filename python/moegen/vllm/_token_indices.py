"""The third output of fused_topk: slot * rows + row, whatever the logits are."""

import functools

import torch
from torch._C import _len_torch_dispatch_stack

from moegen._engines.kernels import is_capturing

# None is ever freed, since a graph may read it. Each is at least twice as long as the one before.
_ramps: dict[torch.device, list[torch.Tensor]] = {}
_SHORTEST = 1 << 16


def token_expert_indices(rows: int, topk: int, device: torch.device) -> torch.Tensor:
    """A view of 0, 1, 2 and so on, which as a rule costs no kernel."""
    length = rows * topk
    # A dispatch mode may make tensors that hold nothing.
    if not torch.compiler.is_compiling() and not _len_torch_dispatch_stack():
        ramps = _ramps.setdefault(device, [])
        if ramps and ramps[-1].numel() >= length:
            return _view(rows, topk, device)
        # What a capture makes holds nothing until a replay, so it cannot be kept.
        if not is_capturing(device):
            # A copy from the host is complete on return, for every stream.
            ramps.append(torch.arange(max(2 * length, _SHORTEST), dtype=torch.int32, device="cpu").to(device))
            return _view(rows, topk, device)
    return torch.arange(length, dtype=torch.int32, device=device).view(topk, rows).t()


@functools.lru_cache(maxsize=256)
def _view(rows: int, topk: int, device: torch.device) -> torch.Tensor:
    return _ramps[device][-1].as_strided((rows, topk), (1, rows))
