"""Puts moe-gen's kernels in place of the routers of a transformers model, and around its experts' GEMMs."""

import os
from collections.abc import Sequence
from typing import Any, Self

import torch

from moegen._distributions import Distributions, read_source
from moegen._errors import InputError
from moegen._patch.adapters import Route
from moegen._patch.experts import ExpertSite, expert_sites, experts_forward
from moegen._patch.routes import SpecRoute, drawn_routes
from moegen._patch.sites import Site, sites_of
from moegen._patch.specs import Specs
from moegen._patch.swap import Swap


class Patch:
    """What `patch` did to a model. As a context manager, it undoes that at the end."""

    __module__ = "moegen"

    def __init__(
        self,
        sites: Sequence[Site],
        routes: Sequence[Route],
        distributions: Sequence[Distributions],
        experts: Sequence[ExpertSite],
    ) -> None:
        self._specs = {site.name: site.spec for site in sites}
        self._distributions = distributions
        self._swaps = [
            Swap(site.name, site.module, site.method, site.adapter.replacement, route)
            for site, route in zip(sites, routes, strict=True)
        ]
        self._swaps += [Swap(site.name, site.module, "forward", experts_forward, site.experts) for site in experts]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()

    def __repr__(self) -> str:
        return f"<moegen.Patch of {len(self._specs)} routers{'' if self._swaps else ', undone'}>"

    @property
    def specs(self) -> dict[str, dict[str, Any]]:
        """Each patched module's name and spec. The dtypes are left at their defaults, since each call has its own."""
        return {name: dict(spec) for name, spec in self._specs.items()}

    def set_distribution(self, source: str | os.PathLike[str]) -> None:
        """Changes the load with no compile, even between two replays of a CUDA graph."""
        if not self._swaps:
            raise InputError("this patch has been undone")
        if not self._distributions:
            raise InputError('this patch cannot draw. Make it with distribution="real" to choose a load later')
        # A source can fit one number of experts and not another, and then no layer may change.
        for experts, layers in {(one.experts, one.layers) for one in self._distributions}:
            read_source(source, experts, layers)
        for distributions in self._distributions:
            distributions.set(source)

    def undo(self) -> None:
        """Gives the model its own routers and experts back. A second call does nothing."""
        for swap in self._swaps:
            swap.check_in_place()
        for swap in self._swaps:
            swap.undo()
        self._swaps = []


def patch(
    model: torch.nn.Module,
    *,
    spec: Specs | None = None,
    like: str | None = None,
    distribution: str | os.PathLike[str] | None = None,
    seed: int = 0,
    experts: bool = False,
) -> Patch:
    """Makes a transformers MoE model route with moe-gen, in place. If it raises, the model has not changed.

    `spec` is a Router or a dict of fields. With `experts` and `top_k` it is used in place of the config, and without
    them it overrides the config's fields. For routers that differ, it can be what `routers_of` or `Patch.specs` gives.
    `like` reads the config by the rules of that `model_type`. A router that would compute anything else is refused.

    `distribution` forces a load on the layers: "uniform", "balanced", "zipf:S", "hot:N:SHARE", "real", or a file with
    one distribution for all, or one for each layer, dense ones too. `seed` decides the draws.

    With `experts`, all that surrounds the experts' two GEMMs is moe-gen's too, as in `MoE`.
    """
    if not isinstance(distribution, str | os.PathLike | None):
        raise InputError(f"distribution must be a name or a path, not {type(distribution).__name__}")
    if not isinstance(like, str | None):
        raise InputError(f"like must be a model_type, not {type(like).__name__}")
    if not isinstance(experts, bool):
        raise InputError(f"experts must be True or False, not {experts!r}; a router's number of experts goes in spec=")
    sites = sites_of(model, spec, like)
    served = expert_sites(sites) if experts else []
    if distribution is None:
        return Patch(sites, [SpecRoute(site.spec) for site in sites], [], served)
    return Patch(sites, *drawn_routes(sites, distribution, seed), served)
