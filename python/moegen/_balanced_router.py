"""A router and its loss in one differentiable call."""

import json
from typing import Any, Self

import torch

from moegen import _ops
from moegen._balance import PLAIN_FIELDS, Balance, fields_set_in
from moegen._devices import Device
from moegen._entry import BalancedEntry, entry_of
from moegen._errors import InputError
from moegen._kernel import Outputs, refuse_transformed, tuple_type
from moegen._router import Router


class BalancedRouter:
    """Gives a router's outputs, and then those of a Balance of its logits. One kernel passes their gradients back."""

    __module__ = "moegen"

    def __init__(self, router: Router, *, count_best: bool = True, **fields: Any) -> None:
        """`fields` are those of `Balance.of`. Without `count_best`, the loss counts the router's own ids."""
        if not isinstance(router, Router):
            raise InputError(f"router must be a moegen.Router, not {type(router).__name__}")
        # A gate leaves no logits to be given, and a sort has `counts` of its own.
        if stages := sorted(fields_set_in(router._entry.key) & {"hidden_size", "sort"}):
            raise InputError(f"a BalancedRouter takes no router with {stages[0]}. Call Balance.of(router) after it")
        balance = Balance.of(router, **fields)
        for name in ("experts", "top_k", "logits_dtype"):
            if balance.spec[name] != router.spec[name]:
                raise InputError(f"{name} must be the router's")
        if router.spec["guard"] not in ("none", balance.spec["guard"]):
            raise InputError("guard must be the router's, if it has one")
        is_plain = fields_set_in(router._entry.key) <= PLAIN_FIELDS and balance.spec["score"] == router.spec["score"]
        if count_best and not is_plain:
            balance = Balance.of(router, count_best=count_best, **fields)
        self.__setstate__((router, balance))

    def __getstate__(self) -> tuple[Router, Balance]:
        return self.router, self.balance

    def __setstate__(self, state: tuple[Router, Balance]) -> None:
        self.router, self.balance = state
        keys = {"router": self.router._entry.key, "balance": self.balance._entry.key}
        self._entry = entry_of(json.dumps({"kernel": BalancedEntry.KIND, **keys}))
        self._tuple = tuple_type(self._entry.output_names)

    def __repr__(self) -> str:
        return f"<BalancedRouter of {self.router} and {self.balance}>"

    def prepare(self, device: Device = None) -> Self:
        """Compiles and loads the kernels of the forward pass."""
        self.router.prepare(device)
        self.balance.prepare(self.router._device if device is None else device)
        return self

    def __call__(self, logits: torch.Tensor, **arguments: Any) -> Outputs:
        """`arguments` are the router's and the Balance's, by name. `loss` has no axes."""
        named = {**arguments, "logits": logits}
        if not torch.compiler.is_dynamo_compiling():
            refuse_transformed(named)
        outputs: Outputs = self._tuple(*_ops.dispatch(self._entry, named, None))
        return outputs
