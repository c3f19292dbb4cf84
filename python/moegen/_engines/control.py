"""A worker's answers to `moegen-load`.

The command reads and writes the files. So every rank gets the same numbers, and no request can name a path.
"""

import json
import logging
import uuid
from typing import Any

import moegen
from moegen import _native
from moegen._engines.forced import ServedLoad
from moegen._loads.protocol import VERSION
from moegen._loads.sources import loads_of


class Control:
    """`stage` is which of the pipeline's `stages` this worker belongs to."""

    def __init__(self, engine: str, load: ServedLoad, stage: int, stages: int) -> None:
        self.load = load
        self._logger = logging.getLogger(f"{engine}.moegen")
        self._place = {"worker": uuid.uuid4().hex, "stage": stage, "stages": stages}

    def answer(self, request: str) -> dict[str, Any]:
        """It never raises, since a worker that did could take the server down."""
        reply: dict[str, Any] = dict(self._place)
        try:
            fields = json.loads(request)
            reply["id"] = fields["id"]
            reply.update(self._act(fields))
        except moegen.Error as error:
            reply["error"] = str(error)
        except Exception as error:  # noqa: BLE001
            reply["error"] = f"the request raised {type(error).__name__}: {error}"
        return reply

    def _act(self, request: dict[str, Any]) -> dict[str, Any]:
        load, action = self.load, request["action"]
        if request["version"] != VERSION:
            raise moegen.InputError("the server has another release of moegen; use its own moegen-load")
        if action == "status":
            sizes = {"experts": load.experts, "layers": load.layer_count, "routed": load.routed}
            return {"source": load.source, "left": list(load.left.items()), **sizes}
        if action == "counts":
            counts = load.recorder.counts()
            if request["reset"]:
                load.recorder.reset()
            return {"counts": list(counts.items())}
        if action not in ("check", "set"):
            raise moegen.InputError(f"there is no action {action!r}")
        name = str(request["name"])
        loads = loads_of(_native.Source.of_json(name, request["source"], load.experts), load.layer_count)
        if action == "check":
            load.check(loads)
            return {}
        shortfall = load.switch(name, loads)
        self._logger.info(f"moe-gen now forces {name!r} on {load.forced_count} of {len(load.layers)} layers.")
        return {"shortfall": shortfall}
