"""What is said when work stays with the engine."""

import functools
import logging
import re

import moegen
from moegen._engines.tracing import at_trace_time

logger = logging.getLogger("moegen")
_said: set[str] = set()


@at_trace_time
def leave_to_engine(what: str, reason: str, *, forced: bool = False) -> None:
    """Logs each line once. With a forced distribution it raises: a benchmark must not measure another load."""
    if forced:
        raise moegen.Error(f"MOEGEN_DISTRIBUTION cannot be applied to {what}: {reason}")
    _log_once(what, reason)


@functools.lru_cache(maxsize=256)
def _log_once(what: str, reason: str) -> None:
    line = f"moe-gen leaves {what} to the engine: {reason}"
    # A reason may quote a shape, which must not make a new line of each batch size.
    if (kind := re.sub(r"\d+", "", line)) not in _said:
        _said.add(kind)
        logger.warning(line)
