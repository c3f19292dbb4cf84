"""The router."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch

from moegen import _native
from moegen._configs import Config, Routers, check_settled, model_of, overridden, routers_in
from moegen._devices import Device
from moegen._errors import InputError
from moegen._kernel import Kernel, Outputs
from moegen._text import counted

_OF_GATE = ("hidden", "gate_weights", "gate_bias", "gate_logits")


class Router(Kernel):
    """From logits to each token's experts and weights. The keywords are the spec's fields."""

    __module__ = "moegen"
    _kind = "router"

    def __setstate__(self, state: tuple[str, Device]) -> None:
        super().__setstate__(state)
        fields = self._entry.native.shortcut()
        self._without_gate = None if fields is None else Router(device=self._device, **json.loads(fields))
        self._is_invariant = bool(self.spec["batch_invariant"])

    def prepare(self, device: Device = None) -> Self:
        if self._without_gate is not None:
            self._without_gate.prepare(device)
        return super().prepare(device)

    @classmethod
    def from_config(cls, config: Config, layer: int | None = None, *, like: str | None = None, **fields: Any) -> Self:
        """The router of a model's layer, or else its main top-k router. `fields` override the model's.

        `like` names a known model_type, whose rules are used in place of those of the config's own type.
        """
        return cls._of(model_of(config, like), layer, fields)

    @classmethod
    def from_model(cls, name: str, layer: int | None = None, **fields: Any) -> Self:
        """As `from_config`, for a model that `moe-gen models` lists."""
        return cls._of(_native.Model.named(name), layer, fields)

    @classmethod
    def _of(cls, model: _native.Model, layer: int | None, fields: dict[str, Any]) -> Self:
        check_settled(model, fields)
        spec = json.loads(model.of_layer(layer, fields.get("vl_bias") not in (None, "none")))
        return cls(**overridden(spec, fields))

    def __call__(
        self, logits: torch.Tensor | None = None, *, out: Sequence[torch.Tensor] | None = None, **arguments: Any
    ) -> Outputs:
        """Routes on torch's current stream. `arguments` are the spec's other tensors and launch arguments, by name."""
        if logits is not None and self._without_gate is not None:
            if self._skips_gate(logits, arguments):
                return self._without_gate(logits, out=out, **{k: v for k, v in arguments.items() if k not in _OF_GATE})
            logits = None
        arguments["logits"] = logits
        outputs: Outputs = self._run(arguments, out, self._tuple)
        return outputs

    def _skips_gate(self, logits: torch.Tensor, arguments: Mapping[str, Any]) -> bool:
        hidden = arguments.get("hidden")
        if isinstance(hidden, torch.Tensor) and isinstance(logits, torch.Tensor) and hidden.dim() and logits.dim():
            if hidden.shape[0] != logits.shape[0]:
                raise InputError(f"logits has {counted(logits.shape[0], 'row')}, and hidden has {hidden.shape[0]}")
            if self._is_invariant or hidden.shape[0] <= self.gate_rows:
                return False
        if arguments.get("gate_logits") is not None:
            raise InputError("gate_logits would not be written, since this call reads logits; give hidden alone")
        return True


def lent_fields(router: Router | Mapping[str, Any], kind: str) -> dict[str, Any]:
    """Those of a kernel of another kind that goes with this router."""
    if not isinstance(router, Router | Mapping):
        raise InputError(f"router must be a Router or a dict of its fields, not {type(router).__name__}")
    lender = router if isinstance(router, Router) else Router(**router)
    return dict(json.loads(lender._entry.native.as_kind(kind)))


def logit_columns(spec: Mapping[str, Any]) -> int:
    """The width of a router's logits, and so the number of lines in its gate."""
    parts: int = spec["row_classes"] if spec["class_logits"] else spec["logit_parts"]
    return int(spec["experts"] * parts + (spec["shared_experts"] if spec["shared_logits"] else 0))


def routers_of(config: Config, *, like: str | None = None, **fields: Any) -> Routers:
    """Each distinct router of a model, as its layers and its spec. The main top-k router is first.

    `like` and `fields` are as in `Router.from_config`.
    """
    model = model_of(config, like)
    check_settled(model, fields)
    return [(layers, Router(**overridden(spec, fields)).spec) for layers, spec in routers_in(model)]
