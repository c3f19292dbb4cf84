"""The router, and the routers that a model's config describes."""

import json
import os
import warnings
from collections.abc import Container, Mapping, Sequence
from typing import Any, Protocol, Self

import torch

from moegen import _native
from moegen._errors import InputError
from moegen._kernel import Kernel, Outputs


class _HasToDict(Protocol):
    def to_dict(self) -> dict[str, Any]: ...


Config = str | os.PathLike[str] | Mapping[str, Any] | _HasToDict
Routers = list[tuple[list[int], dict[str, Any]]]


class Router(Kernel):
    """From logits to each token's experts and weights. The keywords are the spec's fields."""

    __module__ = "moegen"
    _kind = "router"

    @classmethod
    def from_config(cls, config: Config, layer: int | None = None, **fields: Any) -> Self:
        """The router of a model's layer, or else its main top-k router. `fields` override the model's."""
        return cls._of(_model_of(config), layer, fields)

    @classmethod
    def from_model(cls, name: str, layer: int | None = None, **fields: Any) -> Self:
        """As `from_config`, for a model that `moe-gen models` lists."""
        return cls._of(_native.Model.named(name), layer, fields)

    @classmethod
    def _of(cls, model: _native.Model, layer: int | None, fields: dict[str, Any]) -> Self:
        given = {name: value for name, value in fields.items() if value is not None}
        spec = json.loads(model.of_layer(layer, given.get("vl_bias", "none") != "none"))
        _warn_of_ignored_keys(model, given, stacklevel=4)
        return cls(**{**spec, **given})

    def __call__(
        self, logits: torch.Tensor | None = None, *, out: Sequence[torch.Tensor] | None = None, **arguments: Any
    ) -> Outputs:
        """Routes on torch's current stream. `arguments` are the spec's other tensors and launch arguments, by name."""
        arguments["logits"] = logits
        return self._run_named(arguments, out)


def routers_of(config: Config) -> Routers:
    """Each distinct router of a model, as its layers and its spec. The main top-k router is first."""
    model = _model_of(config)
    _warn_of_ignored_keys(model, (), stacklevel=3)
    return _routers_in(model)


def routers_without_warnings(config: Config) -> Routers:
    return _routers_in(_model_of(config))


def _routers_in(model: _native.Model) -> Routers:
    return [(layers, json.loads(spec)) for layers, spec in model.routers()]


def _warn_of_ignored_keys(model: _native.Model, overridden: Container[str], stacklevel: int) -> None:
    for field, message in model.ignored_keys():
        if field not in overridden:
            warnings.warn(message, stacklevel=stacklevel)


def _model_of(config: Config) -> _native.Model:
    if isinstance(config, str | os.PathLike):
        return _native.Model.of_file(os.fspath(config))
    if not isinstance(config, Mapping) and not hasattr(config, "to_dict"):
        raise InputError(f"config must be a path, a dict or an object with to_dict(), not {type(config).__name__}")
    keys = dict(config) if isinstance(config, Mapping) else config.to_dict()
    return _native.Model.of_json(json.dumps(keys, default=_as_json, skipkeys=True))


def _as_json(value: object) -> object:
    # Configs hold nested configs, and values that routing never reads, such as dtypes.
    return value.to_dict() if hasattr(value, "to_dict") else str(value)
