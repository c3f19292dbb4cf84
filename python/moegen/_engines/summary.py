"""The line that tells the user whose code runs each part of a served model."""

import collections
import logging
from collections.abc import Sequence

from moegen._engines import check, switch
from moegen._engines.layer import ServedLayer
from moegen._engines.parts import Part
from moegen._text import counted

_NAMES = ("router", "gate", "sort", "activation", "sum", "norm")


def _tally(name: str, parts: Sequence[Part]) -> str:
    reasons = collections.Counter(
        (part.is_ours, part.reason or part.idle) for part in parts if part.reason is not None or not part.is_ours
    )
    notes = [f"{count}{' at times' * is_ours} not: {reason}" for (is_ours, reason), count in reasons.items()]
    tally = f"{sum(part.is_ours for part in parts)} of {len(parts)} {name}s"
    return f"{tally} ({'; '.join(notes)})" if notes else tally


def _joined(layers: Sequence[ServedLayer]) -> str:
    counts = {
        "the gate and the router": sum(layer.front.is_joined for layer in layers),
        "the sum and the next norm": sum(layer.sum.has_norm for layer in layers),
    }
    facts = [f"{what} in {counted(count, 'layer')}" for what, count in counts.items() if count]
    return f" One call runs {', and '.join(facts)}." if facts else ""


def report(engine: str, layers: Sequence[ServedLayer], forced: int) -> None:
    """`forced` is how many layers draw from a distribution."""
    if layers:
        *most, last = (_tally(name, [getattr(layer, name) for layer in layers]) for name in _NAMES)
        line = f"moe-gen runs {', '.join(most)} and {last}.{_joined(layers)}"
    else:
        line = "moe-gen runs nothing: this worker holds no MoE layer that it knows."
    if (source := switch.distribution_source()) is not None:
        line += f" MOEGEN_DISTRIBUTION forces {source} on {forced} of {len(layers)} layers"
        line += ", so the output is meaningless." if forced else "."
    if check.is_on:
        line += " MOEGEN_PLUGIN=check runs the engine's code beside moe-gen's and compares them, which is slow."
    # Under the engine's own logger, since vLLM gives no other a level or a handler.
    logging.getLogger(f"{engine}.moegen").info(" ".join(line.split()))
