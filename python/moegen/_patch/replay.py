"""Recording a patched model's routes, and making it take recorded ones."""

import contextlib
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from moegen._errors import InputError
from moegen._patch.routes import SpecRoute

_ID_DTYPES = (torch.uint8, torch.int16, torch.uint16, torch.int32, torch.int64)


class Recording:
    """The routes that were taken inside `Patch.recording`."""

    def __init__(self, routers: int) -> None:
        self._calls: list[list[Tensor]] = [[] for _ in range(routers)]

    def ids(self) -> Tensor:
        """[tokens, routers, K], in int16. Each forward pass's tokens follow those of the one before."""
        if not all(self._calls):
            raise InputError("not every router has been called since the recording began")
        layers = [torch.cat(calls) for calls in self._calls]
        if len({layer.shape for layer in layers}) > 1:
            raise InputError("the routers differ in their tokens or in top_k, so their ids make no one tensor")
        return torch.stack([layer.to(layers[0].device) for layer in layers], 1)


@contextlib.contextmanager
def record_routes(routes: Sequence[SpecRoute]) -> Iterator[Recording]:
    if any(route.recorded is not None for route in routes):
        raise InputError("this patch is recording its routes already")
    recording = Recording(len(routes))
    for route, calls in zip(routes, recording._calls, strict=True):
        route.recorded = calls
    try:
        yield recording
    finally:
        for route in routes:
            route.recorded = None


def replay_routes(
    routes: Sequence[SpecRoute], layers: Sequence[int], layer_count: int, ids: Tensor, mask: Tensor | None
) -> None:
    """`layers` has each route's layer. If it raises, nothing has changed."""
    if not isinstance(ids, Tensor) or ids.dtype not in _ID_DTYPES or ids.dim() < 3:
        raise InputError("ids must be a tensor of [tokens, layers, K], in uint8, int16, uint16, int32 or int64")
    if ids.shape[-2] not in (len(routes), layer_count):
        raise InputError(f"ids has {ids.shape[-2]} layers, and the model {layer_count}, with {len(routes)} routers")
    for route in routes:
        if route.top_k != ids.shape[-1]:
            raise InputError(f"ids has {ids.shape[-1]} experts for a token, and a router takes {route.top_k}")
        if route.experts - 1 > torch.iinfo(ids.dtype).max:
            raise InputError(f"{ids.dtype} cannot hold the ids of {route.experts} experts")
    if mask is not None and not (
        isinstance(mask, Tensor) and mask.dtype == torch.bool and mask.shape == ids.shape[:-2]
    ):
        raise InputError(f"mask must be a bool tensor of the shape {list(ids.shape[:-2])}")
    by_token = ids.flatten(0, -3).contiguous()
    for route, place in zip(routes, range(len(routes)) if ids.shape[-2] == len(routes) else layers, strict=True):
        route.replay(by_token[:, place], None if mask is None else mask.flatten().contiguous())
