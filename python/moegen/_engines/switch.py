"""Whether a plugin is to take hold."""

import os

import torch

import moegen
from moegen._engines.fallback import leave_to_engine


def distribution_source() -> str | None:
    return os.environ.get("MOEGEN_DISTRIBUTION") or None


def _setting() -> str:
    """It takes the words that the library's own switches take, and one more."""
    setting = os.environ.get("MOEGEN_PLUGIN", "").lower()
    if setting not in ("1", "on", "true", "check", "0", "off", "false", ""):
        raise moegen.InputError(f"MOEGEN_PLUGIN must be on or off (or check), not {setting!r}")
    return setting


def asks_for_check() -> bool:
    return _setting() == "check"


def is_on() -> bool:
    forced = distribution_source() is not None
    if not (_setting() in ("1", "on", "true", "check") or forced):
        return False
    if torch.version.cuda is None:
        leave_to_engine("the model", "this torch is not built for CUDA", forced=forced)
        return False
    return True
