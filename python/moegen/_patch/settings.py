"""The settings that a module reads at each call. A patch holds them in its specs, so it must notice an edit."""

from typing import NamedTuple

import torch

from moegen._errors import InputError
from moegen._patch.adapters import Module
from moegen._patch.capacity import fraction_of

_PLAIN = (bool, int, float, str, type(None))
# Some routers keep the config, and read these from it.
_LIVE_KEYS = ("top_k_experts", "moe_topk")
_FUNCTIONS = ("score_fn", "scoring_function", "act_fn")


class Settings(NamedTuple):
    attributes: tuple[tuple[str, object], ...]
    config_keys: tuple[tuple[str, object], ...]
    functions: tuple[tuple[str, object], ...]


def settings_of(module: Module) -> Settings:
    own = vars(module)
    config = None if "top_k" in own else own.get("config")
    # A capacity that follows from the rows is written at each call.
    state = ("expert_capacity",) if fraction_of(module) else ()
    return Settings(
        tuple((name, value) for name, value in own.items() if _is_setting(name, value) and name not in state),
        tuple((key, getattr(config, key)) for key in _LIVE_KEYS if hasattr(config, key)),
        tuple((name, _kind_of(getattr(module, name))) for name in _FUNCTIONS if hasattr(module, name)),
    )


def _kind_of(function: object) -> object:
    return type(function) if isinstance(function, torch.nn.Module) else function


def _is_setting(name: str, value: object) -> bool:
    is_number = getattr(value, "shape", None) == () and type(value).__module__ == "numpy"
    return (isinstance(value, _PLAIN) or is_number) and name != "training" and not name.startswith("_")


def check_unchanged(router: str, module: Module, settings: Settings) -> None:
    """This runs at every call. torch.compile turns it into guards."""
    attributes, config_keys, functions = settings
    for name, value in attributes:
        if getattr(module, name) != value:
            raise _edited(f"{router}.{name}", value)
    for key, value in config_keys:
        if getattr(module.config, key) != value:
            raise _edited(f"{router}.config.{key}", value)
    for name, kind in functions:
        if _kind_of(getattr(module, name)) is not kind:
            raise _edited(f"{router}.{name}", getattr(kind, "__name__", kind))


def _edited(what: str, value: object) -> InputError:
    return InputError(
        f"{what} was {value!r} when the model was patched, and has been changed since. "
        "Undo the patch, and patch again with the new value in the config or in spec="
    )
