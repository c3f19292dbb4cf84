"""What the plugin does once a worker has loaded its model, once it has warmed up, and after a checked step."""

import functools
from collections.abc import Callable
from typing import Any

from moegen._engines import check, switch
from moegen._engines.control import Control
from moegen._engines.hooks import failure_of, find
from moegen._engines.parts import cannot_follow, cannot_report
from moegen._loads.protocol import VLLM_METHOD
from moegen.vllm import _parts
from moegen.vllm._forced import force_runners

_BASE = "vllm.v1.worker.worker_base:WorkerBase"


def _after_load(worker: Any) -> None:
    if (reason := failure_of(lambda: _parts.adopt(worker.get_model()))) is not None:
        cannot_report(reason)
    if (source := switch.distribution_source()) is not None:
        worker.moegen_controller = force_runners(source, _parts.runners_of(worker.get_model()), worker)


def _after_warm_up(worker: Any) -> None:
    forced = 0
    if switch.distribution_source() is not None:
        load = worker.moegen_controller.load
        load.check_all_drew()
        load.recorder.reset()  # of the warm-up's made-up tokens
        forced = load.forced_count
    if (reason := failure_of(lambda: _parts.report_on(worker.get_model(), forced))) is not None:
        cannot_report(reason)


def _answer(worker: Any, request: str) -> dict[str, Any] | None:
    """What collective_rpc calls for `moegen-load`. vLLM queues it between the same two steps on each of its ranks."""
    control: Control | None = getattr(worker, "moegen_controller", None)
    return None if control is None else control.answer(request)


def _steps() -> dict[str, Callable[[Any], None]]:
    """What follows each of a worker's methods."""
    steps: dict[str, Callable[[Any], None]] = {"load_model": _after_load, "compile_or_warm_up_model": _after_warm_up}
    if check.is_on:
        steps["execute_model"] = lambda _: check.after_step()
    return steps


def _follow(kind: type, name: str, step: Callable[[Any], None]) -> None:
    method = getattr(kind, name)
    if getattr(method, "is_moegen", False):
        return

    @functools.wraps(method)
    def followed(worker: Any, *args: Any, **kwargs: Any) -> Any:
        result = method(worker, *args, **kwargs)
        step(worker)
        return result

    followed.is_moegen = True  # type: ignore[attr-defined]
    setattr(kind, name, followed)


def _hook() -> None:
    base, steps = find(_BASE), _steps()
    for name in steps:
        find(f"{_BASE}.{name}")
    setattr(base, VLLM_METHOD, _answer)

    def follow_all(kind: type) -> None:
        # A deeper subclass reaches these through super().
        for name in steps if base in kind.__bases__ else ():
            _follow(kind, name, steps[name])

    own = vars(base).get("__init_subclass__")

    def on_subclass(kind: Any, /, **options: Any) -> None:
        (super(base, kind).__init_subclass__ if own is None else own.__get__(None, kind))(**options)
        follow_all(kind)

    # The GPU worker is hooked whenever vLLM imports it. Importing it here would load kernels into the front end too.
    base.__init_subclass__ = classmethod(on_subclass)
    for kind in base.__subclasses__():
        follow_all(kind)


def install() -> None:
    if (reason := failure_of(_hook)) is not None:
        cannot_follow(reason)
