"""MOEGEN_PLUGIN=check: each replaced call is compared with the engine's, and moe-gen's result is served.

A part joins with one statement after its call, `if check.is_on: check.compare(name, like, judge, ...)`. Its judge runs
the engine's code on copies of whatever that writes to, and returns a Verdict, such as `values.close` gives.
"""

from collections.abc import Callable

import torch

from moegen._engines import kernels
from moegen._engines.check.report import Report
from moegen._engines.check.tally import Tally, Verdict
from moegen._engines.hooks import failure_of
from moegen._engines.tracing import at_trace_time

FORCED = "MOEGEN_DISTRIBUTION forces its experts"

# A plain flag, since it is all that a call pays when nothing is checked.
is_on = False
_report: Report


def start(engine: str) -> None:
    global is_on, _report
    if not is_on:
        is_on, _report = True, Report(engine)


@at_trace_time
def leave_out(part: str, reason: str) -> None:
    """Has the report say that some of the part's calls were not compared."""
    _report.leave_out(part, reason)


def compare(part: str, like: torch.Tensor, judge: Callable[..., Verdict], *given: object) -> None:
    """Counts `judge(*given)`, which must not wait for the device. `like` is one of the call's inputs."""
    # vLLM would save such a trace, and run it in a later process that checks nothing.
    if torch.compiler.is_compiling():
        leave_out(part, "torch.compile traces it")
    elif like.numel() and (reason := failure_of(_count, part, like.device, judge, given)) is not None:
        _report.leave_out(part, reason, is_failure=True)


def _count(part: str, device: torch.device, judge: Callable[..., Verdict], given: tuple[object, ...]) -> None:
    if (tally := _report.tallies.get((part, device))) is None:
        # Counts that were made in a capture would be zeroed by each replay.
        if kernels.is_capturing(device):
            leave_out(part, kernels.IN_CAPTURE)
            return
        tally = _report.tallies[part, device] = Tally(device)
        _report.begin()
    with torch.no_grad():
        tally.add(judge(*given))


def after_step() -> None:
    """Sends the counts to the host, without waiting. A replay runs no Python, so the calls cannot do that."""
    if not torch.compiler.is_compiling():
        _report.fetch()
