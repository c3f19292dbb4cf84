"""Whether a plugin is to take hold."""

import os
from importlib import metadata

import torch

import moegen
from moegen._engines.fallback import leave_to_engine

# The plugins follow the engines' branches one by one, and any release may change those.
SUPPORTED = {"vllm": "0.35", "sglang": "1.0"}


def distribution_source() -> str | None:
    return os.environ.get("MOEGEN_DISTRIBUTION") or None


def _is_asked_for() -> bool:
    """It takes the words that the library's own switches take."""
    setting = os.environ.get("MOEGEN_PLUGIN", "").lower()
    if setting not in ("1", "on", "true", "0", "off", "false", ""):
        raise moegen.InputError(f"MOEGEN_PLUGIN must be on or off, not {setting!r}")
    return setting in ("1", "on", "true")


def is_on(engine: str) -> bool:
    forced = distribution_source() is not None
    if not (_is_asked_for() or forced):
        return False
    version = metadata.version(engine)
    if not version.startswith(f"{SUPPORTED[engine]}."):
        reason = f"the plugin is for {engine} {SUPPORTED[engine]}.x, and this is {version}"
    elif torch.version.cuda is None:
        reason = "this torch is not built for CUDA"
    else:
        return True
    leave_to_engine("the model", reason, forced=forced)
    return False
