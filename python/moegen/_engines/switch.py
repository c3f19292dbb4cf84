"""Whether a plugin is to take hold."""

import os
from importlib import metadata

import torch

from moegen._engines.fallback import leave_to_engine

# The plugins follow the engines' branches one by one, and any release may change those.
SUPPORTED = {"vllm": "0.35", "sglang": "1.0"}


def distribution_source() -> str | None:
    return os.environ.get("MOEGEN_DISTRIBUTION") or None


def is_on(engine: str) -> bool:
    forced = distribution_source() is not None
    if not forced and os.environ.get("MOEGEN_PLUGIN", "").lower() in ("", "0", "false", "no", "off"):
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
