"""Kernels found by a cheap key. The engines' functions take no object, so each call has to look its kernel up."""

import functools
import operator
import types
from collections.abc import Callable
from typing import Any, TypeAlias

import torch

import moegen
from moegen._engines.tracing import at_trace_time

# Makes a kernel from plain values, and so stands for it together with them. It must not be a closure:
# torch.compile checks the values before it reuses a graph, but not what a function has captured.
Maker: TypeAlias = Callable[..., Any]

IN_CAPTURE = "it was first needed inside a CUDA graph capture"

_published = types.SimpleNamespace()
_held: list[torch.Tensor | None] = [None]
_obstacles: dict[tuple[Maker, torch.device, tuple[object, ...]], str | None] = {}


@functools.cache
def _cached(make: Maker, *key: object) -> Any:
    return make(*key)


@at_trace_time
def _publish(make: Maker, *key: object) -> str:
    """A trace can call only objects that it reaches by name."""
    made = _cached(make, *key)
    name = f"kernel_{id(made)}"
    setattr(_published, name, made)
    return name


def _fixed(key: tuple[object, ...]) -> list[object]:
    """A trace may hold a size or an int argument as a symbol. This ties the trace to its present value."""
    return [operator.index(part) if type(part) is int else part for part in key]


def kernel(make: Maker, *key: object) -> Any:
    """make(*key), made once."""
    if torch.compiler.is_dynamo_compiling():
        return getattr(_published, _publish(make, *_fixed(key)))
    return _cached(make, *key)


def is_valid(make: Maker, *key: object) -> bool:
    try:
        _cached(make, *key)
    except moegen.Error:
        return False
    return True


def workspace(user: Any, rows: torch.Tensor) -> torch.Tensor:
    """Scratch space from torch's allocator, which an engine's thousands of graphs share.

    It is held until the next one is made, so that the next kernel, which may start early, is not given it.
    """
    _held[0] = made = rows.new_empty(user.workspace_bytes(rows.shape[0]), dtype=torch.uint8)
    return made


def is_capturing(device: torch.device) -> bool:
    return device.type == "cuda" and bool(torch.cuda.is_current_stream_capturing())


def obstacle(device: torch.device, make: Maker, *key: object) -> str | None:
    """Prepares a kernel, or says why it cannot run on the device."""
    return _obstacle(device, make, *(_fixed(key) if torch.compiler.is_dynamo_compiling() else key))


@at_trace_time
def _obstacle(device: torch.device, make: Maker, *key: object) -> str | None:
    entry = make, device, key
    if entry not in _obstacles:
        # Not remembered, since a later call outside the capture can prepare it.
        if is_capturing(device):
            return IN_CAPTURE
        try:
            _cached(make, *key).prepare(device)
            _obstacles[entry] = None
        except moegen.Error as error:
            _obstacles[entry] = str(error)
    return _obstacles[entry]
