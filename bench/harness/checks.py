"""What a check of outputs is given, and how it objects."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from bench.harness.contender import Tensors


@dataclass(frozen=True)
class Trial:
    """A contender that has just run on the last of the rotating buffers."""

    outputs: Tensors
    is_ours: bool
    # For a check that changes an input: these run all that is timed again, or just its last launch.
    replay: Callable[[], object]
    launch: Callable[[], object]


Check = Callable[[Trial], None]


class WrongOutputError(Exception):
    pass


def require(condition: torch.Tensor | bool, fault: str) -> None:
    if not condition:
        raise WrongOutputError(fault)


def require_equal(name: str, actual: torch.Tensor, expected: torch.Tensor) -> None:
    require(torch.equal(actual.to(expected.dtype), expected), f"wrong {name}")


def require_close(name: str, actual: torch.Tensor, expected: torch.Tensor, relative: float, absolute: float) -> None:
    require(actual.shape == expected.shape, f"{name} has shape {actual.shape}, not {expected.shape}")
    actual = actual.double()
    if wrong := int((~torch.isclose(actual, expected, rtol=relative, atol=absolute)).sum()):
        error = float((actual - expected).abs().max())
        raise WrongOutputError(
            f"{wrong} of {expected.numel()} values of {name} are wrong; the largest error is {error:.2g}"
        )
