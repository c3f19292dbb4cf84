"""Lets a pass that activation checkpointing runs again take the routes that it was given the first time."""

import collections
import threading
import weakref
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch._C._autograd import _get_sequence_nr

from moegen._errors import Error

# The most forward passes that can wait for their backward passes, and still get their own experts again.
MOST_OPEN_PASSES = 1024


def is_recomputing() -> bool:
    """Whether activation checkpointing is running a pass again, inside `backward()`."""
    return not torch.compiler.is_compiling() and bool(torch._C._current_graph_task_id() != -1)


@dataclass
class Replay:
    """What a router was told to replay, which may be nothing, until it was told otherwise."""

    tensors: dict[str, Tensor] = field(default_factory=dict)
    # Autograd numbers each thread's nodes in order. This is the number of the first that was made under this replay.
    first_node: int = 0
    # That of its passes.
    thread: int | None = None
    # Those of its passes that may yet be run again, and have no node to keep it alive.
    loose_passes: int = 0


class Replays:
    """One router's. An earlier one lives as long as the graph of a pass that took it."""

    def __init__(self) -> None:
        self.current = Replay()
        self._earlier = collections.deque[tuple[range, weakref.ref[Replay], bool]](maxlen=MOST_OPEN_PASSES)

    def change(self, tensors: dict[str, Tensor]) -> None:
        ended, node = self.current, _get_sequence_nr()
        if not (tensors or ended.tensors):
            return
        if ended.thread == threading.get_ident():
            self._earlier.append((range(ended.first_node, node), weakref.ref(ended), ended.loose_passes > 0))
        self.current = Replay(tensors, node)

    def of_this_pass(self) -> Replay:
        """In a recomputation, the node that asked for it tells which pass this is."""
        node = torch._C._current_autograd_node() if is_recomputing() else None
        if node is None or (number := node._sequence_nr()) >= self.current.first_node:
            return self.current
        for nodes, reference, is_awaited in reversed(self._earlier):
            if number in nodes and (replay := reference()) is not None:
                return replay
            if number in nodes and is_awaited:
                raise Error(
                    "activation checkpointing is running a pass again, and replay() has since replaced its routes. "
                    "Call backward() before the next replay(), or checkpoint with use_reentrant=False"
                )
        return self.current


def note_pass(replay: Replay, weights: Tensor) -> None:
    if torch.compiler.is_compiling():
        return
    if is_recomputing():
        replay.loose_passes -= 1
        return
    replay.thread = threading.get_ident()
    if weights.grad_fn is not None:
        weights.grad_fn.metadata["moegen_replay"] = replay
    # Unlike no_grad, a reentrant checkpoint turns forward-mode gradients off too.
    elif torch.is_grad_enabled() or not torch._C._is_fwd_grad_enabled():
        replay.loose_passes += 1
