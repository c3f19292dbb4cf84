"""The experts' sum, held back so that one kernel can add the shared expert and apply the next norm as well."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import torch
from torch.utils._pytree import tree_map_only

from moegen._engines.combine import ServedSum, Unsummed
from moegen._engines.layer import running
from moegen._engines.norm import NormCall, Normed

_Tensor = torch.Tensor
_FACTS = {
    *(getattr(_Tensor, name).__get__ for name in ("shape", "dtype", "device", "ndim", "is_cuda")),
    *(_Tensor.size, _Tensor.dim, _Tensor.numel, _Tensor.__len__, torch.empty_like),
}
_VIEWS = {_Tensor.view, _Tensor.reshape, _Tensor.__getitem__, _Tensor.contiguous}


class PendingSum(torch.Tensor):  # type: ignore[misc]
    """To torch, the sum itself: whatever else is asked of it works it out first.

    It has no memory, so that code which goes round torch fails, and does not read what was never written.
    """

    _part: ServedSum
    _parts: Unsummed | None
    _out: torch.Tensor
    _outlasts_shared: bool

    @classmethod
    def of(cls, part: ServedSum, parts: Unsummed, out: torch.Tensor, outlasts_shared: bool) -> Self:
        """It will be written to `out`. Unless it `outlasts_shared`, that is when the shared expert is added."""
        made: Self = torch.Tensor._make_wrapper_subclass(cls, out.shape, dtype=out.dtype, device=out.device)
        made._part, made._parts, made._out, made._outlasts_shared = part, parts, out, outlasts_shared
        return made

    def value(self) -> torch.Tensor:
        if self._parts is not None:
            self._part.run(self._parts, self._out)
            self._parts = None
        return self._out

    def through(self, norm: NormCall) -> Normed | None:
        """None if the sum has been worked out already."""
        if self._parts is None:
            return None
        normed = self._part.with_norm(self._parts, norm)
        if norm.residual is not None:
            # SGLang's own norm overwrites its input with this. Holding on to the experts' rows would cost memory.
            self._parts, self._out = None, normed[0]
        return normed

    def _plus(self, shared: Any, out: torch.Tensor | None) -> torch.Tensor | None:
        """None unless `shared` can be the shared expert. `out` is this tensor, another one, or None for a new one."""
        parts, like = self._parts, self._out
        # Outside its block, what is added is some other tensor, which may change before the sum is worked out.
        if parts is None or parts.shared is not None or type(shared) is not torch.Tensor or running.layer is None:
            return None
        if (shared.shape, shared.dtype, shared.device) != (like.shape, like.dtype, like.device):
            return None
        parts = parts._replace(shared=shared)
        if out is self:
            self._parts, result = parts, self
        elif out is None:
            result = self.of(self._part, parts, torch.empty_like(like), self._outlasts_shared)
        else:
            return self._part.run(parts, out) if type(out) is torch.Tensor and out.shape == like.shape else None
        return result if self._outlasts_shared else result.value()

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], _: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        first, kwargs = args[0] if args else None, kwargs or {}
        if isinstance(first, cls):
            if func in _FACTS:
                return func(first._out, *args[1:], **kwargs)
            if func in _VIEWS and first._parts is not None and _is_identity(func, first._out, args[1:], kwargs):
                return first
            if len(args) == 2 and kwargs.keys() <= {"out"} and func in (_Tensor.add_, _Tensor.add, torch.add):
                out = first if func is _Tensor.add_ else kwargs.get("out")
                if (result := first._plus(args[1], out)) is not None:
                    return result
        return cls.__torch_dispatch__(func, (), args, kwargs)

    @classmethod
    def __torch_dispatch__(
        cls, func: Callable[..., Any], _: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        given, named = tree_map_only(cls, cls.value, (args, kwargs or {}))
        return func(*given, **named)


def _is_identity(func: Callable[..., Any], out: torch.Tensor, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    if any(isinstance(each, torch.Tensor) for each in args):
        return False
    view = func(out, *args, **kwargs)
    return view is out or (view.is_set_to(out) and view.dtype == out.dtype)
