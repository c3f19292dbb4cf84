"""The shape that moe-gen's kernels, the peers' kernels and chains of them share."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from bench.harness.inputs import Inputs

Tensors = dict[str, torch.Tensor]  # by moe-gen's names
# A router may return its weights and ids as they are, so that the host's time for a call includes no wrapper.
Routes = tuple[torch.Tensor, torch.Tensor]
# Takes one of the rotating buffers, or what the stage before it gave, and runs on the current stream.
Launch = Callable[[torch.Tensor], Tensors | Routes]
Bind = Callable[[Any, Inputs], AbstractContextManager[Launch]]  # takes the cell


@dataclass(frozen=True)
class Contender:
    """It is sent to the worker, so `bind` must be a module's function, or a partial of one."""

    name: str
    variant: str
    bind: Bind
    in_graph: bool = True


def by_name(outputs: Tensors | Routes) -> Tensors:
    return outputs if isinstance(outputs, dict) else dict(zip(("weights", "ids"), outputs, strict=True))


def chained(first: Contender, link: str | None, second: Contender) -> Contender:
    """`second` is given the output of `first` that `link` names, or with None the same operand."""
    bind = partial(_bind_in_turn, first.bind, link, second.bind)
    return Contender(f"{first.name} + {second.name}", f"{first.variant} + {second.variant}", bind)


@contextmanager
def _bind_in_turn(
    bind_first: Bind, link: str | None, bind_second: Bind, cell: object, inputs: Inputs
) -> Iterator[Launch]:
    with bind_first(cell, inputs) as first, bind_second(cell, inputs) as second:

        def launch(operand: torch.Tensor) -> Tensors:
            outputs = by_name(first(operand))
            return outputs | by_name(second(operand if link is None else outputs[link]))

        yield launch
