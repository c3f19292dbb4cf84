"""For code that torch.compile meets and cannot trace."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

F = TypeVar("F", bound=Callable[..., object])


def at_trace_time(function: F) -> F:
    """torch.compile runs the function once, as it traces, and keeps the result. Other callers see no change."""
    mark: Any = torch.compiler.assume_constant_result
    mark(function)
    return function
