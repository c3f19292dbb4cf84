"""The shape that moe-gen's kernels, the peers' kernels and chains of them share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from bench.around.inputs import Inputs

# Results by name: logits, weights and ids, the arrays of a sort's layout, or an activation's output.
Tensors = dict[str, torch.Tensor]
# Takes the rotating input, or what the stage before it gave: gate weights, logits, ids, or an activation's input.
Launch = Callable[[torch.Tensor], Tensors]
Bind = Callable[[Any, Inputs], AbstractContextManager[Launch]]  # takes the Chain or the Activation


@dataclass(frozen=True)
class Contender:
    name: str
    variant: str
    bind: Bind


def chained(first: Contender, second: Contender) -> Contender:
    return Contender(
        f"{first.name} + {second.name}",
        f"{first.variant} + {second.variant}",
        partial(_bind_in_turn, (first.bind, second.bind)),
    )


@contextmanager
def _bind_in_turn(binds: Sequence[Bind], case: object, inputs: Inputs) -> Iterator[Launch]:
    with ExitStack() as stack:
        first, second = (stack.enter_context(bind(case, inputs)) for bind in binds)

        def launch(operand: torch.Tensor) -> Tensors:
            outputs = first(operand)
            return outputs | second(outputs["ids"] if "ids" in outputs else outputs["logits"])

        yield launch
