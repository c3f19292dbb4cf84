"""Whose code runs each part of a served model."""

from collections.abc import Callable, Hashable
from typing import Any

import torch

import moegen
from moegen._engines import kernels, switch
from moegen._engines.fallback import leave_to_engine, logger
from moegen._engines.hooks import failure_of


class Part:
    """One step of one layer, such as its router."""

    def __init__(self, what: str, reason: str | None = None, idle: str = "the model did not call it") -> None:
        self.what = what
        self.reason = reason  # why the engine's code ran, if it ever did
        self.idle = idle  # what to say if no call is ever seen
        self.is_ours = False
        self._objections: dict[Hashable, str | None] = {}
        self._admitted: dict[Hashable, Any] = {}

    def leave(self, reason: str, *, forced: bool = False) -> None:
        self.reason = reason
        leave_to_engine(self.what, reason, forced=forced)

    def objection(self, case: Hashable, device: torch.device, probe: Callable[..., None], *given: object) -> str | None:
        """Why moe-gen must not run. `probe(*given)` raises that, and is called once for each case."""
        if case not in self._objections:
            if torch.compiler.is_compiling():
                return "torch.compile traces it before it can be compared with the engine's"
            if kernels.is_capturing(device):
                return kernels.IN_CAPTURE
            # SGLang's torch code draws a shared expert's id.
            with torch.no_grad(), torch.random.fork_rng([device] if device.type == "cuda" else []):
                self._objections[case] = failure_of(probe, *given)
        return self._objections[case]

    def admit(
        self,
        device: torch.device,
        make: kernels.Maker,
        key: tuple[object, ...],
        probe: Callable[..., None],
        *given: object,
    ) -> Any:
        """make(*key), once it is prepared and has passed `probe(kernel, *given)`. None if the engine is to run."""
        if (kernel := self._admitted.get(key)) is None:
            reason = kernels.obstacle(device, make, *key) or self.objection(
                key, device, probe, kernels.kernel(make, *key), *given
            )
            if reason is not None:
                self.leave(reason)
                return None
            self.is_ours = True
            kernel = self._admitted[key] = kernels.kernel(make, *key)
        return kernel

    def launch(self, kernel: Any, *args: Any, **kwargs: Any) -> Any:
        """The kernel's outputs. None if there is no kernel, or if it refuses these tensors before any launch."""
        if kernel is not None:
            try:
                return kernel(*args, **kwargs)
            except moegen.InputError as error:
                self.leave(str(error))
        return None


def cannot_report(reason: str) -> None:
    logger.warning(f"moe-gen cannot tell which parts it runs: {reason}")


def cannot_follow(reason: str) -> None:
    """For a failed hook on the engine's loading or warm-up, without which no distribution can be forced."""
    if switch.distribution_source() is not None:
        leave_to_engine("the model", reason, forced=True)
    cannot_report(reason)
