"""Whose code runs each part of a served model, and the line that tells the user."""

import collections
import logging
from collections.abc import Callable, Hashable, Sequence

import torch

from moegen._engines import check, kernels, switch
from moegen._engines.fallback import leave_to_engine, logger
from moegen._engines.hooks import failure_of


class Part:
    """One layer's router, gate or sort."""

    def __init__(self, what: str, reason: str | None = None, idle: str = "the model did not call it") -> None:
        self.what = what
        self.reason = reason  # why the engine's code ran, if it ever did
        self.idle = idle  # what to say if no call is ever seen
        self.is_ours = False
        self._objections: dict[Hashable, str | None] = {}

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


def cannot_report(reason: str) -> None:
    logger.warning(f"moe-gen cannot tell which parts it runs: {reason}")


def cannot_follow(reason: str) -> None:
    """For a failed hook on the engine's loading or warm-up, without which no distribution can be forced."""
    if switch.distribution_source() is not None:
        leave_to_engine("the model", reason, forced=True)
    cannot_report(reason)


def _tally(name: str, parts: Sequence[Part]) -> str:
    reasons = collections.Counter(
        (part.is_ours, part.reason or part.idle) for part in parts if part.reason is not None or not part.is_ours
    )
    notes = [f"{count}{' at times' * is_ours} not: {reason}" for (is_ours, reason), count in reasons.items()]
    tally = f"{sum(part.is_ours for part in parts)} of {len(parts)} {name}"
    return f"{tally} ({'; '.join(notes)})" if notes else tally


def report(engine: str, routers: Sequence[Part], gates: Sequence[Part], sorts: Sequence[Part], forced: int) -> None:
    """`forced` is how many layers draw from a distribution."""
    if routers or gates:
        line = f"moe-gen runs {_tally('routers', routers)}, {_tally('gates', gates)} and {_tally('sorts', sorts)}."
    else:
        line = "moe-gen runs nothing: this worker holds no MoE layer that it knows."
    if (source := switch.distribution_source()) is not None:
        line += f" MOEGEN_DISTRIBUTION forces {source} on {forced} of {len(routers)} layers"
        line += ", so the output is meaningless." if forced else "."
    if check.is_on:
        line += " MOEGEN_PLUGIN=check runs the engine's code beside moe-gen's and compares them, which is slow."
    # Under the engine's own logger, since vLLM gives no other a level or a handler.
    logging.getLogger(f"{engine}.moegen").info(" ".join(line.split()))
