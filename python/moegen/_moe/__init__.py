"""A whole MoE layer, as a torch module."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import linear

from moegen._activation import Activation
from moegen._configs import Config, model_of
from moegen._devices import Device
from moegen._errors import InputError
from moegen._experts import BLOCK_SIZE, SORT, ExpertKernels, ExpertWeights, check_count, check_width, without_rows
from moegen._moe.blocks import tensors_of
from moegen._moe.families import layer_of
from moegen._router import Router, logit_columns
from moegen._text import counted

# The only dtype in which torch's grouped GEMM does not wait for the device.
_DTYPE = torch.bfloat16
_PER_EXPERT = ("up_weights", "down_weights", "up_bias", "down_bias")
# These have no gradient. As parameters they would get one of 0 from DDP, and weight decay would then shrink them.
_ONLY_CHOOSING = ("bias", "bias_vl")


def _local_ids(expert_map: Sequence[int] | Tensor) -> tuple[int, ...]:
    ids = expert_map.tolist() if hasattr(expert_map, "tolist") else expert_map
    if not isinstance(ids, Sequence) or not all(isinstance(one, int) and one >= -1 for one in ids):
        raise InputError("expert_map must be a list of integers: each expert's id on this rank, or -1")
    held = sorted(one for one in ids if one >= 0)
    if not held or held != list(range(len(held))):
        raise InputError("expert_map must give this rank's experts the ids from 0 on, once each, and name at least one")
    return tuple(ids)


def _router_tables(spec: Mapping[str, Any]) -> dict[str, tuple[tuple[int, ...], float]]:
    """The shape of each f32 input that a router may have, and the value that changes nothing."""
    each = (spec["experts"],)
    return {
        "gate_bias": ((logit_columns(spec),), 0.0),
        "logit_bias": (each, 0.0),
        "bias": ((spec["row_classes"], *each) if spec["row_classes"] else each, 0.0),
        "bias_vl": (each, 0.0),
        "expert_scale": (each, 1.0),
        "device_logit_scale": ((1,), 1.0),
        "device_scale": ((1,), 1.0),
    }


def _require_fields(owner: str, fields: Mapping[str, Any], **needed: object) -> None:
    for name, value in needed.items():
        if fields[name] != value:
            raise InputError(f"a layer's {owner} must have {name}={value!r}, not {fields[name]!r}")


class MoE(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """The gate, the router, the experts and their weighted sum, in bf16 and with no wait for the device."""

    __module__ = "moegen"

    def __init__(
        self,
        router: Router | Mapping[str, Any],
        *,
        hidden_size: int,
        width: int,
        activation: str | Mapping[str, Any] = "silu_and_mul",
        expert_biases: bool = False,
        shared_width: int = 0,
        gate_shared: bool = False,
        expert_map: Sequence[int] | Tensor | None = None,
        device: Device = None,
    ) -> None:
        """`router` is a Router or its fields, and `activation` a formula or an Activation's fields.

        `width` is an expert's, between its GEMMs. `expert_map` gives each expert's id on this rank, or -1.
        """
        super().__init__()
        if not isinstance(router, Router | Mapping):
            raise InputError(f"router must be a Router or a dict of its fields, not {type(router).__name__}")
        check_width("hidden_size", hidden_size)
        check_width("width", width)
        check_width("shared_width", shared_width, least=0)
        if gate_shared and not shared_width:
            raise InputError("gate_shared needs a shared_width, without which there is no shared expert")
        self.hidden_size, self.width, self.shared_width = hidden_size, width, shared_width
        self._local_ids = None if expert_map is None else _local_ids(expert_map)
        self.router = self._whole_router(router.spec if isinstance(router, Router) else router)

        spec = self.router.resolved
        # The experts would get the rows as they were before the norm.
        _require_fields("router", spec, norm="none")
        formula = dict(activation) if isinstance(activation, Mapping) else {"formula": activation}
        _require_fields("activation", Activation(**{**formula, "width": width}).spec, quantize="none", padding="none")
        self._experts = ExpertKernels(
            hidden_size,
            width,
            spec["top_k"] + spec["shared_experts"],
            _DTYPE,
            formula,
            weights_dtype=spec["weights_dtype"],
            add_shared=shared_width > 0,
            gate_shared=gate_shared,
        )
        self._shared_activation = Activation(**{**formula, "width": shared_width or width, "dtype": _DTYPE})
        halves = 1 if self._shared_activation.spec["formula"] == "relu2" else 2
        self._add_tensors(halves, device, expert_biases=expert_biases, gate_shared=gate_shared)

    def _whole_router(self, fields: Mapping[str, Any]) -> Router:
        """With its gate and its sort."""
        if fields.get("drop") not in (None, "none") or fields.get("candidates"):
            raise InputError("a layer's router can have neither a capacity (drop) nor candidates")
        local = None if self._local_ids is None else max(self._local_ids) + 1
        gate = {"hidden_size": self.hidden_size, "hidden_dtype": _DTYPE}
        sort = {"sort": SORT, "sort_map": "drop" if local else "none", "sort_local_experts": local}
        if self._local_ids is not None:
            experts = Router(**{**fields, "sort": SORT}).resolved["sort_experts"]
            if len(self._local_ids) != experts:
                raise InputError(
                    f"expert_map must have an entry for each of {experts} experts, not {len(self._local_ids)}"
                )
        return Router(**{**fields, **gate, **sort, "padding_id": -1})  # 0 would send padding to an expert

    def _add_tensors(self, halves: int, device: Device, *, expert_biases: bool, gate_shared: bool) -> None:
        spec, hidden, width, shared = self.router.resolved, self.hidden_size, self.width, self.shared_width
        experts = spec["sort_local_experts"] or spec["sort_experts"]
        check_count(experts)

        def add(name: str, tensor: Tensor | None) -> None:
            self.register_parameter(name, None if tensor is None else torch.nn.Parameter(tensor, requires_grad=False))

        def matrices(*shape: int, dtype: torch.dtype = _DTYPE) -> Tensor:
            return torch.empty(shape, dtype=dtype, device=device)

        add(
            "gate_weights",
            matrices(logit_columns(spec), hidden, dtype=torch.float32 if spec["gate_dtype"] == "f32" else _DTYPE),
        )
        tables = {name: table for name, table in _router_tables(spec).items() if name in self.router._entry.roles}
        for name, (shape, _) in tables.items():
            table = torch.empty(shape, dtype=torch.float32, device=device)
            (self.register_buffer if name in _ONLY_CHOOSING else add)(name, table)
        add("up_weights", matrices(experts, halves * width, hidden))
        add("down_weights", matrices(experts, hidden, width))
        for name, outputs in (("up_bias", halves * width), ("down_bias", hidden)):
            add(name, matrices(experts, outputs) if expert_biases else None)
        add("shared_up_weights", matrices(halves * shared, hidden) if shared else None)
        add("shared_down_weights", matrices(hidden, shared) if shared else None)
        add("shared_gate_weights", matrices(1, hidden) if gate_shared else None)
        self._router_inputs = ("gate_weights", *tables)
        if self._local_ids is not None:
            self.register_buffer("expert_map", torch.empty(len(self._local_ids), dtype=torch.int32, device=device))
            self._router_inputs += ("expert_map",)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Gives every tensor its first value, as is needed after `to_empty`. The buffers decide the experts too."""
        tables = _router_tables(self.router.resolved)
        with torch.no_grad():
            for name, tensor in (*self.named_parameters(recurse=False), *self.named_buffers(recurse=False)):
                if name == "expert_map":
                    tensor.copy_(torch.tensor(self._local_ids, device="cpu"))
                elif name.endswith("_weights"):
                    bound = tensor.shape[-1] ** -0.5  # as in torch.nn.Linear
                    tensor.uniform_(-bound, bound)
                else:
                    tensor.fill_(tables[name][1] if name in tables else 0)

    @classmethod
    def from_config(
        cls,
        config: Config,
        layer: int | None = None,
        *,
        like: str | None = None,
        router: Mapping[str, Any] | None = None,
        **keywords: Any,
    ) -> Self:
        """A model's layer, with random weights. The fields in `router`, and `keywords`, override the config."""
        model = model_of(config, like)
        return cls(Router._of(model, layer, dict(router or {})), **layer_of(model, layer, keywords))

    def load_block(self, block: torch.nn.Module) -> Self:
        """Copies the weights of a transformers MoE block. A rank takes only the experts that it holds."""
        tensors = tensors_of(block)
        if self._local_ids is not None:
            held = [self._local_ids.index(local) for local in range(max(self._local_ids) + 1)]
            for name in tensors.keys() & _PER_EXPERT:
                if len(tensors[name]) != len(self._local_ids):
                    raise InputError(
                        f"the block has {counted(len(tensors[name]), 'expert')}, and expert_map {len(self._local_ids)}"
                    )
                tensors[name] = tensors[name][held]
            tensors = {
                name: one for name, one in tensors.items() if self.shared_width or not name.startswith("shared_")
            }
            tensors["expert_map"] = torch.tensor(self._local_ids)
        own = self.state_dict()
        for name in sorted(own.keys() | tensors.keys()):
            ours, theirs = (f"{list(side[name].shape)}" if name in side else "missing" for side in (own, tensors))
            if ours != theirs:
                raise InputError(f"{name} is {theirs} in the block, and {ours} in this layer")
        self.load_state_dict(tensors)
        return self

    def extra_repr(self) -> str:
        return f"{self.router!r}, width={self.width}, shared_width={self.shared_width}"

    def forward(self, hidden: Tensor, **arguments: Any) -> Tensor:
        """`hidden` is [..., hidden_size], like the result. `arguments` go to the router, as `valid_rows` does."""
        if not isinstance(hidden, Tensor) or hidden.dim() == 0 or hidden.shape[-1] != self.hidden_size:
            given = list(hidden.shape) if isinstance(hidden, Tensor) else type(hidden).__name__
            raise InputError(f"hidden must be a tensor of the shape [..., {self.hidden_size}], not {given}")
        if hidden.dim() != 2:
            return self.forward(hidden.reshape(-1, self.hidden_size), **arguments).view(hidden.shape)
        if hidden.shape[0] == 0:
            return without_rows(hidden, self.parameters())
        if torch._C._is_any_autocast_enabled() and torch.is_autocast_enabled(hidden.device.type):
            with torch.autocast(hidden.device.type, enabled=False):
                return self.forward(hidden.to(_DTYPE), **arguments).to(hidden.dtype)
        if hidden.stride(1) != 1 or hidden.stride(0) < self.hidden_size:
            hidden = hidden.contiguous()
        for name in (*self._router_inputs, "block_size"):
            if name in arguments:
                raise InputError(f"{name} is the layer's own, so a call cannot give it")
        for name in self._router_inputs:
            arguments[name] = getattr(self, name)
        routes = self.router(hidden=hidden, block_size=BLOCK_SIZE, **arguments)
        experts = ExpertWeights(self.up_weights.mT, self.down_weights.mT, self.up_bias, self.down_bias)
        return self._experts(hidden, routes.weights, routes, experts, **self._shared(hidden))

    def _shared(self, hidden: Tensor) -> dict[str, Tensor]:
        """The combine's tensors for the shared expert."""
        if not self.shared_width:
            return {}
        projected = linear(hidden, self.shared_up_weights)
        shared = {"shared_output": linear(self._shared_activation(projected), self.shared_down_weights)}
        if self.shared_gate_weights is not None:
            shared["shared_gate"] = linear(hidden, self.shared_gate_weights)
        return shared
