"""Recording a patched model's routes, and making it take recorded ones."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from moegen._errors import InputError
from moegen._patch.passes import is_recomputing
from moegen._patch.routes import SpecRoute
from moegen._text import counted

_ID_DTYPES = (torch.uint8, torch.int16, torch.uint16, torch.int32, torch.int64)


class Recording:
    """The routes that were taken inside `Patch.recording`."""

    def __init__(self, routers: int) -> None:
        self._calls: list[list[Tensor]] = [[] for _ in range(routers)]

    def ids(self, batch: int | None = None) -> Tensor:
        """[tokens, routers, K] of one pass, or [batch, sequence, routers, K] of any number, in int16."""
        if not all(self._calls):
            raise InputError("not every router has been called since the recording began")
        if batch is None and (passes := max(map(len, self._calls))) > 1:
            raise InputError(f"there were {passes} passes, so give ids() their batch size, to join them by sequence")
        if batch is not None and (batch < 1 or any(len(ids) % batch for calls in self._calls for ids in calls)):
            raise InputError(f"the passes' tokens are not those of a batch of {batch}")
        layers = [
            calls[0] if batch is None else torch.cat([ids.unflatten(0, (batch, -1)) for ids in calls], 1)
            for calls in self._calls
        ]
        if len({layer.shape for layer in layers}) > 1:
            raise InputError("the routers differ in their tokens or in top_k, so their ids make no one tensor")
        return torch.stack([layer.to(layers[0].device) for layer in layers], -2)


def _keep(route: SpecRoute, ids: Tensor) -> None:
    if not is_recomputing():
        route.recorded.append(ids.to(torch.int16))


@functools.cache
def _untraced_keep() -> Any:
    """A trace would be compiled again for each length of the list."""
    return torch.compiler.disable(_keep)


@contextlib.contextmanager
def record_routes(routes: Sequence[SpecRoute]) -> Iterator[Recording]:
    if any(route.record is not None for route in routes):
        raise InputError("this patch is recording its routes already")
    recording = Recording(len(routes))
    for route, calls in zip(routes, recording._calls, strict=True):
        route.record, route.recorded = _untraced_keep(), calls
    try:
        yield recording
    finally:
        for route in routes:
            route.record, route.recorded = None, []


def replay_routes(
    routes: Sequence[SpecRoute], layers: Sequence[int], layer_count: int, ids: Tensor, mask: Tensor | None
) -> None:
    """`layers` has each route's layer. If it raises, nothing has changed."""
    if not isinstance(ids, Tensor) or ids.dtype not in _ID_DTYPES or ids.dim() < 3:
        raise InputError("ids must be a tensor of [tokens, layers, K], in uint8, int16, uint16, int32 or int64")
    if ids.shape[-2] not in (len(routes), layer_count):
        given, routers = counted(ids.shape[-2], "layer"), counted(len(routes), "router")
        raise InputError(f"ids has {given}, and the model {layer_count}, with {routers}")
    if ids.shape[-2] != len(routes) and len(set(layers)) < len(layers):
        raise InputError(
            f"some layers have several routers, so ids needs a place for each of the {len(routes)} routers"
        )
    for route in routes:
        if route.drops:
            raise InputError(
                "a router with a capacity cannot replay, since its ids do not show which experts dropped a token"
            )
        if route.top_k != ids.shape[-1]:
            raise InputError(
                f"ids has {counted(ids.shape[-1], 'expert')} for a token, and a router takes {route.top_k}"
            )
        if route.experts - 1 > torch.iinfo(ids.dtype).max:
            raise InputError(f"{ids.dtype} cannot hold the ids of {route.experts} experts")
    if mask is not None and not (
        isinstance(mask, Tensor) and mask.dtype == torch.bool and mask.shape == ids.shape[:-2]
    ):
        raise InputError(f"mask must be a bool tensor of the shape {list(ids.shape[:-2])}")
    # The caller may fill its buffers again before a checkpoint repeats a pass.
    by_token = ids.clone(memory_format=torch.contiguous_format).flatten(0, -3)
    mask = None if mask is None else mask.flatten().clone()
    for route, place in zip(routes, range(len(routes)) if ids.shape[-2] == len(routes) else layers, strict=True):
        route.replay(by_token[:, place], mask)
