"""Checks that an engine's code is what a plugin takes it for."""

import functools
import inspect
import pkgutil
from collections.abc import Callable
from typing import Any

import moegen


def find(path: str) -> Any:
    """The object of a name such as package.module:Class.method."""
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise moegen.Error(f"cannot find {path.rpartition(':')[2]}: {error}") from error


def find_function(path: str, parameters: str) -> Any:
    """`parameters` are written as in a definition, with no annotations. A new one may change the meaning."""
    function = find(path)
    bare = [each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values()]
    if (found := str(inspect.Signature(bare))) != f"({parameters})":
        raise moegen.Error(f"{path.rpartition(':')[2]} takes {found}, and not ({parameters})")
    return function


def wrap(path: str, parameters: str | None, around: Callable[[Any], Callable[..., Any]]) -> Callable[[], None]:
    """Checks a function, and gives a step that puts `around(function)` in its place, unless that has been done.

    So a group of hooks that depend on each other can all be checked before any is in place.
    """
    function = find(path) if parameters is None else find_function(path, parameters)
    module, _, name = path.partition(":")
    holder, _, name = name.rpartition(".")

    def put() -> None:
        if not getattr(function, "is_moegen", False):
            hook: Any = functools.wraps(function)(around(function))
            hook.is_moegen = True
            setattr(find(f"{module}:{holder}"), name, hook)

    return put


def failure_of(step: Callable[..., object], *arguments: object) -> str | None:
    """Runs a step that meets an engine's code, where a release may break anything, and says what went wrong."""
    try:
        step(*arguments)
    except moegen.Error as error:
        return str(error)
    except Exception as error:  # noqa: BLE001
        return f"checking it raised {type(error).__name__}: " + str(error).strip().partition("\n")[0]
    return None
