"""Puts moe-gen's kernels in place of the routers of a transformers model, and around its experts' GEMMs."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Self

import torch

from moegen._errors import InputError
from moegen._loads.recording import Recorder, save_counts
from moegen._patch.experts import ExpertSite, expert_sites, experts_forward
from moegen._patch.loads import PatchLoads
from moegen._patch.replay import Recording, record_routes, replay_routes
from moegen._patch.routes import SpecRoute
from moegen._patch.sites import Site, sites_of
from moegen._patch.specs import Specs
from moegen._patch.swap import Swap, kernels_in
from moegen._text import counted


class Patch:
    """What `patch` did to a model. As a context manager, it undoes that at the end."""

    __module__ = "moegen"

    def __init__(self, sites: Sequence[Site], loads: PatchLoads, experts: Sequence[ExpertSite]) -> None:
        self._specs = {site.name: site.spec for site in sites}
        self._loads = loads
        self._layer_lists = {site.layers for site in sites}
        self._swaps = [
            Swap(site.name, site.module, site.method, site.adapter.replacement, route)
            for site, route in zip(sites, loads.routes, strict=True)
        ]
        self._swaps += [Swap(site.name, site.module, "forward", experts_forward, site.experts) for site in experts]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()

    def __repr__(self) -> str:
        return f"<moegen.Patch of {counted(len(self._specs), 'router')}{'' if self._swaps else ', undone'}>"

    @property
    def specs(self) -> dict[str, dict[str, Any]]:
        """Each patched module's name and spec. The dtypes are left at their defaults, since each call has its own."""
        return {name: dict(spec) for name, spec in self._specs.items()}

    def set_distribution(self, source: str | os.PathLike[str]) -> None:
        """Changes the load with no compile, even between two replays of a CUDA graph."""
        self._check_not_undone()
        self._check_no_copies()
        if not self._loads.decks:
            raise InputError('this patch cannot draw. Make it with distribution="real" to choose a load later')
        self._loads.set(source)

    def recorded_load(self) -> dict[int, list[int]]:
        """For each MoE layer's number, how many tokens have gone to each expert."""
        return self._recorder().counts()

    def save_load(self, path: str | os.PathLike[str]) -> None:
        """Writes the recorded load to a JSON file, which is itself a distribution's source."""
        save_counts(path, self.recorded_load(), self._loads.layers)

    def reset_load(self) -> None:
        """Starts the recording afresh."""
        self._recorder().reset()

    def _recorder(self) -> Recorder:
        if self._loads.recorder is None:
            raise InputError("this patch records nothing. Make it with record=True")
        self._check_no_copies()
        return self._loads.recorder

    def recording(self) -> AbstractContextManager[Recording]:
        """Keeps the ids that the routers give inside a `with` block. `ids()` of its target joins them."""
        self._check_not_undone()
        self._check_no_copies()
        return record_routes(self._loads.routes)

    def replay(self, ids: torch.Tensor | None, mask: torch.Tensor | None = None) -> None:
        """Makes every pass take these experts, until the next call. None ends the replay.

        `ids` is [tokens, layers, K], or [batch, sequence, layers, K]. A token whose `mask` is false is routed afresh.
        Both are copied.
        """
        self._check_not_undone()
        loads = self._loads
        if ids is None:
            for route in loads.routes:
                route.replay(None)
        elif loads.decks:
            raise InputError("a patch with a distribution cannot replay, since that would replace the ids")
        else:
            self._check_no_copies()
            replay_routes(loads.routes, loads.routed_layers, loads.layers, ids, mask)

    def _check_not_undone(self) -> None:
        if not self._swaps:
            raise InputError("this patch has been undone")

    def _check_no_copies(self) -> None:
        """A router's copy routes by itself, so one that runs in its place would ignore this patch."""
        ours = set(self._loads.routes)
        for layers in self._layer_lists:
            for name, module in layers.named_modules(prefix="layers"):
                if any(isinstance(one, SpecRoute) and one not in ours for one in kernels_in(module)):
                    raise InputError(
                        f"{name} is a copy of a patched router, as PEFT's modules_to_save makes, and this patch "
                        "cannot reach it. Train the router itself, with requires_grad_() or target_parameters"
                    )

    def undo(self) -> None:
        """Gives the model its own routers and experts back. A second call does nothing."""
        for swap in self._swaps:
            swap.check_in_place()
        for swap in self._swaps:
            swap.undo()
        self._swaps, self._layer_lists = [], set()


def patch(
    model: torch.nn.Module,
    *,
    spec: Specs | None = None,
    like: str | None = None,
    distribution: str | os.PathLike[str] | None = None,
    seed: int = 0,
    experts: bool = False,
    record: bool = False,
) -> Patch:
    """Makes a transformers MoE model route with moe-gen, in place. If it raises, the model has not changed.

    `spec` is a Router or a dict of fields. With `experts` and `top_k` it is used in place of the config, and without
    them it overrides the config's fields. For routers that differ, it can be what `routers_of` or `Patch.specs` gives.
    `like` reads the config by the rules of that `model_type`. A router that would compute anything else is refused.

    `distribution` forces a load on the layers: a name such as "balanced", "zipf:1.2" or "real", or a file. `seed`
    decides the draws. With `record`, the routers count their load, for `Patch.save_load`.

    With `experts`, all that surrounds the experts' two GEMMs is moe-gen's too, as in `MoE`.
    """
    if not isinstance(distribution, str | os.PathLike | None):
        raise InputError(f"distribution must be a name or a path, not {type(distribution).__name__}")
    if not isinstance(like, str | None):
        raise InputError(f"like must be a model_type, not {type(like).__name__}")
    if not isinstance(experts, bool):
        raise InputError(f"experts must be True or False, not {experts!r}; a router's number of experts goes in spec=")
    if not isinstance(record, bool):
        raise InputError(f"record must be True or False, not {record!r}; the file goes to Patch.save_load")
    sites = sites_of(model, spec, like)
    served = expert_sites(sites) if experts else []
    return Patch(sites, PatchLoads(sites, distribution, seed, records=record), served)
