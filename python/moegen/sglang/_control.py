"""Carries the requests of `moegen-load` through the scheduler's endpoints for its internal state."""

import json
from collections.abc import Callable
from typing import Any

from moegen._engines.control import Control
from moegen._engines.hooks import find
from moegen._loads.protocol import SGLANG_PREFIX, SGLANG_REPLIES

SCHEDULER = "sglang.srt.managers.scheduler:Scheduler"


class Carrier:
    def __init__(self) -> None:
        self.control: Control | None = None
        self._replies = "[]"
        self._output = find("sglang.srt.managers.io_struct:SetInternalStateReqOutput")
        self._gather = find("sglang.srt.distributed.communication_op:control_request_all_gather_object")

    def around_set(self, engine: Callable[..., Any], scheduler: Any, request: Any) -> Any:
        ours = [key.removeprefix(SGLANG_PREFIX) for key in request.server_args if key.startswith(SGLANG_PREFIX)]
        if self.control is None or len(ours) != 1:
            return engine(scheduler, request)
        # Only one rank of a group answers the server.
        replies = self._gather(self.control.answer(ours[0]))
        self._replies = json.dumps(replies)
        return self._output(updated=not any("error" in reply for reply in replies))

    def around_get(self, engine: Callable[..., Any], scheduler: Any, request: Any) -> Any:
        output = engine(scheduler, request)
        output.internal_state[SGLANG_REPLIES] = self._replies
        return output
