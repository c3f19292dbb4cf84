"""What a patched router calls with its logits: the model's own routing, or one drawn from a distribution."""

import itertools
import os
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from moegen._distributions import REAL, Distributions
from moegen._errors import InputError
from moegen._patch.adapters import Pair, Route
from moegen._patch.sites import Site
from moegen._router import Router

FLOATS = (torch.float32, torch.bfloat16, torch.float16)


class SpecRoute:
    def __init__(self, spec: dict[str, Any]) -> None:
        # Autocast, or a later `model.to`, can change the dtypes. Only the routers that are called get compiled.
        # Under PDL a later kernel could start, in the memory of the freed logits, while the router still reads them.
        spec = {**spec, "pdl": False}
        self._routers = {
            (logits, weights): Router(
                **{**spec, "logits_dtype": logits, "weights_dtype": weights, "ids_dtype": torch.int64}
            )
            for logits, weights in itertools.product(FLOATS, repeat=2)
        }

    def __call__(self, logits: Tensor, dtype: torch.dtype, **tensors: Any) -> Pair:
        if (logits.dtype, dtype) not in self._routers:
            raise InputError(f"a patched model must run in float32, bfloat16 or float16, not {dtype}")
        routing = self._routers[logits.dtype, dtype](logits, **tensors)
        return routing.weights, routing.ids


class DrawnRoute:
    def __init__(self, spec: dict[str, Any], distributions: Distributions, row: int, *, advances: bool) -> None:
        self._drawn = SpecRoute({**spec, "select": "sample"})
        self._hashed = SpecRoute(spec) if spec["select"] == "table" else None
        self._distributions, self._row, self._advances = distributions, row, advances

    def __call__(self, logits: Tensor, dtype: torch.dtype, **tensors: Tensor) -> Pair:
        if self._advances:
            self._distributions.advance()
        sampling = self._distributions.bind(self._row)
        if self._hashed is None:
            return self._drawn(logits, dtype, **tensors, **sampling)
        # To the kernel "real" is a top-k, but here it is the table. The device picks, so that a graph follows the mode.
        real = sampling["sample_mode"] == REAL
        hashed, drawn = self._hashed(logits, dtype, **tensors), self._drawn(logits, dtype, **sampling)
        return torch.where(real, hashed[0], drawn[0]), torch.where(real, hashed[1], drawn[1])


def drawn_routes(
    sites: Sequence[Site], source: str | os.PathLike[str], seed: int
) -> tuple[list[Route], list[Distributions]]:
    """A route for each site, and what they draw from: one Distributions for each device and number of experts."""
    counts = {site.stack: site.layer_count for site in sites}
    first_rows = dict(zip(counts, itertools.accumulate(counts.values(), initial=0), strict=False))
    shared: dict[tuple[torch.device, int], Distributions] = {}
    advanced: set[tuple[str, Distributions]] = set()
    routes: list[Route] = []
    for site in sites:
        device, experts = next(site.module.parameters()).device, site.spec["experts"]
        if (device, experts) not in shared:
            try:
                shared[device, experts] = Distributions(experts, sum(counts.values()), seed=seed, device=device)
            except InputError as error:
                raise InputError(f"distribution= needs {site.name} on its GPU already: {error}") from error
            shared[device, experts].set(source)
        distributions = shared[device, experts]
        # The first router that a forward pass meets makes that pass draw afresh.
        first = (site.stack, distributions) not in advanced
        advanced.add((site.stack, distributions))
        routes.append(DrawnRoute(site.spec, distributions, first_rows[site.stack] + site.layer, advances=first))
    return routes, list(shared.values())
