"""Finds the routers of a transformers model, and gives each the spec that moe-gen reads from the config."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from moegen._errors import InputError
from moegen._patch.adapters import Adapter, adapter_of
from moegen._router import Router, routers_as_read

# What a router returns, and in what order, has changed between minor releases.
_RELEASE = (5, 17)

# What a router copies from the config when it is made, and the config's key. Either may have been edited since.
_COPIED = {
    "expert_selection_fn": "expert_selection_fn",
    "norm_topk_prob": "norm_topk_prob",
    "num_group": "n_group",
    "route_scale": "route_scale",
    "routed_scaling_factor": "routed_scaling_factor",
    "router_logit_softcapping": "moe_router_logit_softcapping",
    "router_scaling_factor": "router_scaling_factor",
    "topk_group": "topk_group",
    "topk_method": "topk_method",
    "use_expert_bias": "use_expert_bias",
}


@dataclass(frozen=True)
class Site:
    name: str
    module: torch.nn.Module
    block: torch.nn.Module
    adapter: Adapter
    # The name of the innermost transformers model around it. Its config and its count of layers apply.
    stack: str
    layer: int
    # Of the stack, dense ones too.
    layer_count: int
    spec: dict[str, Any]


def sites_of(model: torch.nn.Module) -> list[Site]:
    """Every router, in the order of the model's modules."""
    if not isinstance(model, torch.nn.Module):
        raise InputError(f"model must be a transformers model, not {type(model).__name__}")
    import transformers  # It is optional, and slow to import.

    _check_release(transformers.__version__)
    modules = dict(model.named_modules())
    configs = {name: one.config for name, one in modules.items() if isinstance(one, transformers.PreTrainedModel)}
    if not configs:
        raise InputError(f"{type(model).__name__} is no transformers model and holds none, so it has no config to read")

    routers: dict[str, dict[str, Adapter]] = {}
    for name, module in modules.items():
        if adapter := adapter_of(module):
            stack = next((outer for outer in _enclosing(name) if outer in configs), None)
            if stack is None:
                raise InputError(f"{name} is a router outside any transformers model, so it has no config to read")
            routers.setdefault(stack, {})[name] = adapter
    if not routers:
        routers_as_read(next(iter(configs.values())))  # If the family is the trouble, this says why.
        raise InputError(
            f"{type(model).__name__} has none of transformers' own router classes. "
            "A model that is loaded with trust_remote_code cannot be patched"
        )
    return [site for stack, found in routers.items() for site in _sites_in(stack, configs[stack], found, modules)]


def _check_release(version: str) -> None:
    release = tuple(int(number) for number in version.split(".")[:2])
    known = ".".join(map(str, _RELEASE))
    if release < _RELEASE:
        raise InputError(f"patch needs transformers {known}, not {version}, whose routers have other interfaces")
    if release > _RELEASE:
        warnings.warn(
            f"patch was checked against transformers {known}, not {version}: compare outputs before relying on it",
            stacklevel=4,
        )


def _enclosing(name: str) -> Iterator[str]:
    while name:
        name = name.rpartition(".")[0]
        yield name


def _sites_in(
    stack: str, config: Any, adapters: dict[str, Adapter], modules: dict[str, torch.nn.Module]
) -> Iterator[Site]:
    # The keys that moe-gen ignores, transformers ignores too.
    specs = {layer: spec for layers, spec in routers_as_read(config) for layer in layers}
    places = {name: _place_of(name, stack) for name in adapters}
    routed = sorted({layer for _, layer in places.values()})
    if routed != sorted(specs):
        raise InputError(f"the config gives routers to layers {sorted(specs)}, but the model has them in {routed}")
    for name, adapter in adapters.items():
        layer_list, layer = places[name]
        module, block = modules[name], modules[next(_enclosing(name))]
        spec = Router(**{**specs[layer], **adapter.fields}).spec
        if adapter.later_factor and (factor := getattr(block, adapter.later_factor)):
            spec["scale"] /= factor
        _check_agreement(name, module, adapter, spec)
        _check_copies(name, module, config)
        yield Site(name, module, block, adapter, stack, layer, len(modules[layer_list]), spec)


def _place_of(name: str, stack: str) -> tuple[str, int]:
    """The name of the list of layers that holds this module, and the index in it."""
    parts = name.split(".")
    for depth in range(len(stack.split(".")) if stack else 0, len(parts)):
        if parts[depth].isdigit():
            return ".".join(parts[:depth]), int(parts[depth])
    raise InputError(f"{name} is a router outside the model's numbered layers")


def _check_agreement(name: str, module: torch.nn.Module, adapter: Adapter, spec: dict[str, Any]) -> None:
    """Patching must not change what a model computes."""
    for field, value in {"top_k": getattr(module, "top_k", spec["top_k"]), **adapter.fixed}.items():
        if spec[field] != value:
            raise InputError(f"the config gives {field}={spec[field]!r}, but transformers runs {name} with {value!r}")


def _check_copies(name: str, module: torch.nn.Module, config: Any) -> None:
    for attribute, key in _COPIED.items():
        if hasattr(module, attribute) and hasattr(config, key):
            given, used = getattr(config, key), getattr(module, attribute)
            # A router reads null as "off".
            if given != used and (given or used):
                raise InputError(f"the config gives {key}={given!r}, but transformers runs {name} with {used!r}")
    if hasattr(module, "score_fn"):
        from transformers.activations import ACT2FN

        if type(module.score_fn) is not type(ACT2FN[config.scoring_func]):
            raise InputError(
                f"the config gives scoring_func={config.scoring_func!r}, "
                f"but transformers runs {name} with {module.score_fn}"
            )
