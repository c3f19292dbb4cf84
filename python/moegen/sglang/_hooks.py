"""The plugin's hooks: on select_experts, on the model runner's loading, capture and steps, and on the scheduler."""

from collections.abc import Callable
from typing import Any

import torch
from sglang.srt.plugins.hook_registry import HookRegistry, HookType

from moegen._engines import check
from moegen._engines.fallback import leave_to_engine, logger
from moegen._engines.hooks import failure_of, find
from moegen._engines.parts import cannot_follow, cannot_report
from moegen.sglang._control import SCHEDULER, Carrier
from moegen.sglang._parts import TOPK, ServedModel, router_hook

_RUNNER = "sglang.srt.model_executor.model_runner:ModelRunner"


def _register(path: str, hook: Callable[..., Any], kind: Any) -> None:
    find(path)  # SGLang would only log that it could not apply a hook
    HookRegistry.register(path.replace(":", "."), hook, kind)


class _Plugin:
    def __init__(self, source: str | None) -> None:
        self.source = source
        self.refusal = failure_of(self._hook_router)
        if self.refusal is not None:
            leave_to_engine("select_experts", self.refusal, forced=source is not None)
        self.carrier: Carrier | None = None
        if source is not None and (reason := failure_of(self._hook_scheduler)) is not None:
            logger.warning(f"moegen-load cannot reach this server: {reason}")

    def _hook_scheduler(self) -> None:
        self.carrier = Carrier()
        _register(f"{SCHEDULER}.set_internal_state", self.carrier.around_set, HookType.AROUND)
        _register(f"{SCHEDULER}.get_internal_state", self.carrier.around_get, HookType.AROUND)

    def _hook_router(self) -> None:
        self.engine = find(f"{TOPK}:select_experts")
        _register(f"{TOPK}:select_experts", router_hook(), HookType.AROUND)

    def hook_runner(self) -> None:
        _register(f"{_RUNNER}._prepare_loaded_model", self._after_load, HookType.AFTER)
        _register(f"{_RUNNER}.forward", self._after_forward, HookType.AFTER)
        # Without this one, the line follows the first step.
        failure_of(_register, f"{_RUNNER}.init_cuda_graphs", self._with_capture, HookType.AROUND)

    def _after_load(self, _: object, runner: Any, *args: Any, **kwargs: Any) -> None:
        if (reason := failure_of(self._adopt, runner)) is not None:
            cannot_follow(reason)
        elif self.source is not None and not runner.is_draft_worker:
            from moegen.sglang._forced import force_routers

            control = force_routers(self.source, runner.moegen_model.layers, runner)
            runner.moegen_load = control.load
            if self.carrier is not None:
                self.carrier.control = control

    def _adopt(self, runner: Any) -> None:
        runner.moegen_model, runner.moegen_load = ServedModel(runner.model, self.refusal), None
        runner.moegen_must_report = runner.moegen_must_check = not runner.is_draft_worker

    def _with_capture(self, capture: Callable[..., Any], runner: Any, *args: Any, **kwargs: Any) -> Any:
        # Should this fail, a traced router finds no probe, stays the engine's, and says so.
        failure_of(self._probe_ahead, runner)
        result = capture(runner, *args, **kwargs)
        if getattr(runner, "moegen_load", None) is not None:
            runner.moegen_load.recorder.reset()  # of the warm-up's made-up tokens
        # With no graphs, the model first runs for a request.
        if getattr(runner, "moegen_must_report", False) and runner.moegen_model.has_run():
            _report(runner)
        return result

    def _probe_ahead(self, runner: Any) -> None:
        if find("sglang.srt.runtime_context:get_flags")().capture.enable_torch_compile:
            from moegen.sglang._forced import experts_of

            experts = experts_of(runner.model_config.hf_text_config)
            runner.moegen_model.probe_ahead(self.engine, experts, torch.device(runner.device))

    def _after_forward(self, _: object, runner: Any, *args: Any, **kwargs: Any) -> None:
        if check.is_on:
            check.after_step()
        if getattr(runner, "moegen_must_check", False) and not _is_idle(*args, *kwargs.values()):
            if runner.moegen_load is not None:
                runner.moegen_load.check_all_drew()
            runner.moegen_must_check = False
            if runner.moegen_must_report:
                _report(runner)


def _is_idle(*arguments: Any) -> bool:
    """Whether a step's batch has no tokens, in which case no router runs."""
    return any(batch.forward_mode.is_idle() for batch in arguments if hasattr(batch, "forward_mode"))


def _report(runner: Any) -> None:
    runner.moegen_must_report = False
    forced = 0 if runner.moegen_load is None else runner.moegen_load.forced_count
    if (reason := failure_of(runner.moegen_model.report, forced)) is not None:
        cannot_report(reason)


def install(source: str | None) -> None:
    if (reason := failure_of(_Plugin(source).hook_runner)) is not None:
        cannot_follow(reason)
