"""Finds the routers of a transformers model, and gives each a spec and an adapter under which it computes the same."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from moegen._configs import Routers, overridden, routers_as_read
from moegen._errors import InputError
from moegen._patch.agreement import Agreements
from moegen._patch.interfaces import Adapter, Spec, method_of
from moegen._patch.specs import Specs, given_fields, is_whole, readings
from moegen._patch.swap import check_swappable

_OLDEST_RELEASE = (5, 17)

Modules = dict[str, torch.nn.Module]


@dataclass(frozen=True)
class Place:
    name: str
    module: torch.nn.Module
    block: torch.nn.Module
    method: str
    # The name of the innermost transformers model around it. Its config and its count of layers apply.
    stack: str
    layer: int
    # Those of the stack, dense ones too.
    layers: Any


@dataclass(frozen=True)
class Site(Place):
    adapter: Adapter
    spec: Spec


def sites_of(model: torch.nn.Module, spec: Specs | None, like: str | None) -> list[Site]:
    """Every router, in the order of the model's modules."""
    if not isinstance(model, torch.nn.Module):
        raise InputError(f"model must be a transformers model, not {type(model).__name__}")
    import transformers  # It is optional, and slow to import.

    _check_release(transformers.__version__)
    modules = dict(model.named_modules())
    configs = {name: one.config for name, one in modules.items() if isinstance(one, transformers.PreTrainedModel)}
    if not configs:
        raise InputError(f"{type(model).__name__} is no transformers model and holds none, so it has no config to read")

    described = spec is not None or like is not None
    places = list(_places_in(modules, configs, foreign=described))
    if not places:
        if described:
            raise InputError(f"{type(model).__name__} has no module with the interface of a known router")
        routers_as_read(next(iter(configs.values())))  # If the family is the trouble, this says why.
        raise InputError(
            f"{type(model).__name__} has none of transformers' own routers. "
            "For a model that is loaded with trust_remote_code, give like= or spec="
        )
    if described:
        _check_complete(modules, places)
    for place in places:
        check_swappable(place.name, place.module, place.method, place.block)

    stacks = _Stacks(given_fields(spec, {place.name: place.layer for place in places}), like, described)
    return [
        site
        for name in dict.fromkeys(place.stack for place in places)
        for site in stacks.sites([place for place in places if place.stack == name], configs[name])
    ]


def _check_release(version: str) -> None:
    if tuple(int(number) for number in version.split(".")[:2]) < _OLDEST_RELEASE:
        oldest = ".".join(map(str, _OLDEST_RELEASE))
        raise InputError(f"patch needs transformers {oldest} or later, not {version}")


def _enclosing(name: str) -> Iterator[str]:
    while name:
        name = name.rpartition(".")[0]
        yield name


def _places_in(modules: Modules, configs: dict[str, Any], *, foreign: bool) -> Iterator[Place]:
    for name, module in modules.items():
        # Other people's classes may do more than a probe can see, so the caller must vouch for them.
        if (foreign or type(module).__module__.startswith("transformers.models.")) and (method := method_of(module)):
            stack = next((outer for outer in _enclosing(name) if outer in configs), None)
            if stack is None:
                raise InputError(f"{name} is a router outside any transformers model, so it has no config to read")
            layer_list, layer = _layer_of(name, stack)
            yield Place(name, module, modules[next(_enclosing(name))], method, stack, layer, modules[layer_list])


def _layer_of(name: str, stack: str) -> tuple[str, int]:
    """The name of the list of layers that holds this module, and the index in it."""
    parts = name.split(".")
    for depth in range(len(stack.split(".")) if stack else 0, len(parts)):
        if parts[depth].isdigit():
            return ".".join(parts[:depth]), int(parts[depth])
    raise InputError(f"{name} is a router outside the model's numbered layers")


def _check_complete(modules: Modules, places: list[Place]) -> None:
    """Where the config cannot say which layers have a router, their experts do."""
    served = {outer for place in places for outer in (place.name, *_enclosing(place.name))}
    for name, module in modules.items():
        if "experts" in module._modules and name not in served and not name.endswith(".experts"):
            raise InputError(f"{name} has experts, but no module with the interface of a known router")


class _Stacks:
    def __init__(self, given: dict[str, Spec], like: str | None, described: bool) -> None:
        self._given, self._like, self._described = given, like, described
        self._agreements = Agreements()

    def sites(self, places: list[Place], config: Any) -> list[Site]:
        if all(is_whole(self._given[place.name]) for place in places):
            return [self._site(place, {}, None) for place in places]
        failures: list[tuple[Routers, InputError]] = []
        for routers in readings(config, self._like, [place.module for place in places]):
            if not failures or routers != failures[0][0]:
                try:
                    return self._sites_by(routers, places, config)
                except InputError as error:
                    failures.append((routers, error))
        raise failures[-1][1]

    def _sites_by(self, routers: Routers, places: list[Place], config: Any) -> list[Site]:
        specs = {layer: spec for layers, spec in reversed(routers) for layer in layers}
        routed = sorted({place.layer for place in places})
        # An encoder and a decoder have the same router, each in layers of its own.
        is_one_of_two = any(layers == routed and routers[0][1] == spec == routers[-1][1] for layers, spec in routers)
        if routed != sorted(specs) and not is_one_of_two and not self._described:
            raise InputError(f"the config gives routers to layers {sorted(specs)}, but the model has them in {routed}")
        return [self._site(place, specs.get(place.layer, routers[0][1]), config) for place in places]

    def _site(self, place: Place, read: Spec, config: Any) -> Site:
        given = self._given[place.name]
        fields = given if is_whole(given) else overridden(read, given)
        adapter, spec = self._agreements.find(place.name, place.module, place.block, fields, None if given else config)
        return Site(**vars(place), adapter=adapter, spec=spec)
