"""Replaces one method of one module, in a way that leaves its class, its hooks and its state as they are."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from moegen._errors import Error, InputError
from moegen._patch.settings import Settings, check_unchanged, settings_of

# accelerate wraps `forward` to move tensors between devices, and calls what it finds under this name.
_WRAPPED = "_old_forward"


class _Replacement(functools.partial[object]):
    """Marks a method as ours. Unlike a closure, a partial follows its module through a copy or a pickle."""


def _slot(module: torch.nn.Module, method: str) -> str:
    return _WRAPPED if method == "forward" and hasattr(module, "_hf_hook") and hasattr(module, _WRAPPED) else method


def _is_original(module: torch.nn.Module, method: str) -> bool:
    return getattr(getattr(module, _slot(module, method)), "__func__", None) is getattr(type(module), method)


def check_swappable(name: str, module: torch.nn.Module, method: str, block: torch.nn.Module) -> None:
    if isinstance(getattr(module, _slot(module, method)), _Replacement):
        raise InputError(f"{name} is patched already. Undo that patch first")
    # We would either discard the other code, or never be called by it.
    caller = block if method == "forward" else module
    if not (_is_original(module, method) and _is_original(caller, "forward")):
        raise InputError(
            f"other code has replaced {name} or its caller, as MXFP4, hub kernels and expert parallelism do. "
            "Load the model without that"
        )


def kernels_in(module: torch.nn.Module) -> list[object]:
    """What the replaced methods of this module run."""
    return [value.args[-1] for value in vars(module).values() if isinstance(value, _Replacement)]


def _call(
    name: str,
    settings: Settings,
    replacement: Callable[..., object],
    module: torch.nn.Module,
    kernels: object,
    /,
    *arguments: Any,
    **keywords: Any,
) -> object:
    check_unchanged(name, module, settings)
    return replacement(module, kernels, *arguments, **keywords)


class Swap:
    def __init__(
        self, name: str, module: torch.nn.Module, method: str, replacement: Callable[..., object], kernels: object
    ) -> None:
        self._name, self._module, self._method = name, module, method
        self._replacement = _Replacement(_call, name, settings_of(module), replacement, module, kernels)
        self._before: Any = vars(module).get(self._slot())
        vars(module)[self._slot()] = self._replacement

    def _slot(self) -> str:
        return _slot(self._module, self._method)

    def check_in_place(self) -> None:
        if vars(self._module).get(self._slot()) is not self._replacement:
            raise Error(f"other code has replaced {self._name} since it was patched. Undo that first")

    def undo(self) -> None:
        module, slot = self._module, self._slot()
        del vars(module)[slot]
        if self._before is not None:
            vars(module)[slot] = self._before
        elif slot == _WRAPPED:  # accelerate came after the patch
            vars(module)[slot] = type(module).forward.__get__(module)
