"""What is said when work stays with the engine."""

import logging

import moegen
from moegen._engines.tracing import at_trace_time

logger = logging.getLogger("moegen")
_said: set[str] = set()


@at_trace_time
def leave_to_engine(what: str, reason: str, *, forced: bool = False) -> None:
    """Logs each line once. With a forced distribution it raises: a benchmark must not measure another load."""
    if forced:
        raise moegen.Error(f"MOEGEN_DISTRIBUTION cannot be applied to {what}: {reason}")
    line = f"moe-gen leaves {what} to the engine: {reason}"
    if line not in _said:
        _said.add(line)
        logger.warning(line)
