"""Replaces one method of one module, in a way that leaves its class, its hooks and its state as they are."""

import functools
from typing import Any

import torch

from moegen._errors import Error, InputError
from moegen._patch.adapters import Route
from moegen._patch.sites import Site

# accelerate wraps `forward` to move tensors between devices, and calls what it finds under this name.
_WRAPPED = "_old_forward"


class _Replacement(functools.partial[object]):
    """Marks a method as ours. Unlike a closure, a partial follows its module through a copy or a pickle."""


def _slot(module: torch.nn.Module, method: str) -> str:
    return _WRAPPED if method == "forward" and hasattr(module, "_hf_hook") and hasattr(module, _WRAPPED) else method


def _is_original(module: torch.nn.Module, method: str) -> bool:
    return getattr(getattr(module, _slot(module, method)), "__func__", None) is getattr(type(module), method)


def check_swappable(site: Site) -> None:
    method = site.adapter.method
    if isinstance(getattr(site.module, _slot(site.module, method)), _Replacement):
        raise InputError(f"{site.name} is patched already. Undo that patch first")
    # We would either discard the other code, or never be called by it.
    caller = site.block if method == "forward" else site.module
    if not (_is_original(site.module, method) and _is_original(caller, "forward")):
        raise InputError(
            f"other code has replaced {site.name} or its caller, as MXFP4, hub kernels and expert parallelism do. "
            "Load the model without that"
        )


class Swap:
    def __init__(self, site: Site, route: Route) -> None:
        self._site = site
        self._replacement = _Replacement(site.adapter.replacement, site.module, route)
        self._before: Any = vars(site.module).get(self._slot())
        vars(site.module)[self._slot()] = self._replacement

    def _slot(self) -> str:
        return _slot(self._site.module, self._site.adapter.method)

    def check_in_place(self) -> None:
        if vars(self._site.module).get(self._slot()) is not self._replacement:
            raise Error(f"other code has replaced {self._site.name} since it was patched. Undo that first")

    def undo(self) -> None:
        module, slot = self._site.module, self._slot()
        del vars(module)[slot]
        if self._before is not None:
            vars(module)[slot] = self._before
        elif slot == _WRAPPED:  # accelerate came after the patch
            vars(module)[slot] = type(module).forward.__get__(module)
