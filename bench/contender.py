"""The shape that moe-gen's variants and the peers share."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

import torch

from bench.workloads import Cell

Routes = tuple[torch.Tensor, torch.Tensor]  # weights, ids
Launch = Callable[[torch.Tensor], Routes]  # takes the logits; runs on the current stream
Bind = Callable[[Cell, torch.Tensor | None], AbstractContextManager[Launch]]  # takes the bias


@dataclass(frozen=True)
class Contender:
    name: str
    variant: str
    bind: Bind
