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


def _recomputed_node() -> int | None:
    """The number of the node that asked for this recomputation, which tells which pass it is."""
    node = torch._C._current_autograd_node() if is_recomputing() else None
    return None if node is None else int(node._sequence_nr())


def _replaced(remedy: str) -> Error:
    return Error(
        "activation checkpointing is running a pass again, and replay() has since replaced its routes. "
        f"Call backward() before the next replay(), or {remedy}"
    )


@dataclass
class Replay:
    """What a router was told to replay, which may be nothing, until it was told otherwise."""

    tensors: dict[str, Tensor] = field(default_factory=dict)
    # Autograd numbers each thread's nodes in order. This is the number of the first that was made under this replay.
    first_node: int = 0
    # The same for a compiled graph, which would be compiled again for each int. None until there has been a replay.
    first_node_tensor: Tensor | None = None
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
        self.current = Replay(tensors, node, torch.tensor(node, device="cpu"))

    def of_this_pass(self) -> Replay:
        number = _recomputed_node()
        if number is None or number >= self.current.first_node:
            return self.current
        for nodes, reference, is_awaited in reversed(self._earlier):
            if number in nodes and (replay := reference()) is not None:
                return replay
            if number in nodes and is_awaited:
                raise _replaced("checkpoint with use_reentrant=False")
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


def _refuse_earlier_pass(ids: Tensor, first_node: Tensor) -> Tensor:
    if (number := _recomputed_node()) is not None and number < int(first_node):
        raise _replaced("compile the checkpoint together with the module inside it")
    return ids.clone()


_unless_replaced = torch.library.custom_op("moegen::unless_replaced", _refuse_earlier_pass, mutates_args=())
_unless_replaced.register_fake(lambda ids, _first_node: torch.empty_like(ids))


def checked_in_graph(replay: Replay, ids: Tensor) -> Tensor:
    """A compiled graph always takes the current replay, even when a checkpoint runs it again for an earlier pass.

    It can find that out only as it runs, by an op that the ids pass through.
    """
    if not (torch.compiler.is_compiling() and torch.is_grad_enabled()) or replay.first_node_tensor is None:
        return ids
    checked: Tensor = _unless_replaced(ids, replay.first_node_tensor)
    return checked
