"""One MoE layer of a served model. The engines' small functions are not told which layer calls them; this tells."""

import threading

from moegen._engines.activation import ServedActivation
from moegen._engines.combine import ServedSum
from moegen._engines.front import Front
from moegen._engines.norm import ServedNorm
from moegen._engines.parts import Part
from moegen._engines.quantizer import ServedQuantizer
from moegen._engines.sort import ServedSort

NOT_TRITON = "its expert kernel is not the engine's Triton one"
SELF_ROUTING = "its expert kernel routes for itself"


class _Running(threading.local):
    """For each thread, since vLLM overlaps two batches on two of them."""

    layer: "ServedLayer | None" = None


running = _Running()


class ServedLayer:
    """A context, inside which it is `running.layer`. What its parts have worked out for each other ends with that."""

    def __init__(self) -> None:
        self.router = Part("a router")
        self.gate = Part("the gate")
        self.front = Front()
        self.sort = ServedSort(NOT_TRITON)
        self.quantizer = ServedQuantizer()
        self.activation = ServedActivation(self.quantizer, NOT_TRITON)
        self.sum = ServedSum(NOT_TRITON)
        self.norm = ServedNorm(self.quantizer)
        self._outer: list[ServedLayer | None] = []

    def leave_alone(self, reason: str) -> None:
        for part in (self.router, self.gate, self.sort, self.activation, self.sum, self.norm):
            part.idle = reason

    def __enter__(self) -> None:
        self._outer.append(running.layer)
        running.layer = self

    def __exit__(self, *_: object) -> None:
        running.layer = self._outer.pop()
        if running.layer is not self:
            self.front.forget()
            self.quantizer.forget()
