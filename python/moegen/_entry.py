"""What all users of one spec share: its prepared kernels, and what their calls take and give."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from moegen import _native
from moegen._errors import InputError

if TYPE_CHECKING:
    from moegen._native import Extent, Role

ARGUMENT_NAMES = frozenset(_native.argument_names())


class Keyword(NamedTuple):
    name: str
    role: "Role"
    shape: "tuple[Extent, ...]"
    # Whether its first axis gives the rows.
    leads: bool
    is_optional: bool
    # Of an int, which has this value if it is optional and left out.
    least: "Extent"


def _value_of(extent: "Extent", sizes: Mapping[str, Any]) -> Any:
    if isinstance(extent, int):
        return extent
    if isinstance(extent, str):
        return sizes[extent]
    operation, a, b = extent[0], _value_of(extent[1], sizes), _value_of(extent[2], sizes)
    if operation == "add":
        return a + b
    if operation == "multiply":
        return a * b
    if operation == "ceil_div":
        return (a + b - 1) // b
    # Dynamo refuses sym_min of two constants, and its own min is symbolic already.
    if torch.compiler.is_dynamo_compiling():
        return min(a, b) if operation == "min" else max(a, b)
    return torch.sym_min(a, b) if operation == "min" else torch.sym_max(a, b)


class Entry:
    def __init__(self, key: str) -> None:
        fields = json.loads(key)
        schedule = fields.pop("schedule", None)
        self.key = key
        self.native = _native.Kernel(json.dumps(fields), schedule)
        # Copied out of the native object, which torch.compile cannot look into.
        self.keywords = tuple(Keyword(*keyword) for keyword in self.native.keywords())
        self.roles = {keyword.name: keyword.role for keyword in self.keywords}
        self.outputs = self.native.outputs()
        self.output_names = tuple(name for name, _, _ in self.outputs)
        self.gate_rows = self.native.gate_rows()

    def launch(self, named: dict[str, Any], out: Sequence[torch.Tensor] | None) -> Sequence[torch.Tensor]:
        return self.native.launch(named, out)

    def empty_outputs(self, named: Mapping[str, Any]) -> list[torch.Tensor]:
        """For tracing, where sizes may be symbolic. The native module does the same for a plain call."""
        leads = [named[keyword.name] for keyword in self.keywords if keyword.leads and keyword.name in named]
        if not leads:
            raise InputError(f"{self.keywords[0].name} is missing")
        sizes = {"rows": leads[0].shape[0] if leads[0].dim() > 0 else 0}
        for keyword in self.keywords:
            if keyword.role == "int":
                sizes[keyword.name] = _number(keyword, named, sizes)
            elif keyword.shape and keyword.name in named:
                for extent, size in zip(keyword.shape, named[keyword.name].shape, strict=False):
                    if isinstance(extent, str) and extent not in sizes:
                        sizes[extent] = size
        return [
            leads[0].new_empty([_value_of(extent, sizes) for extent in shape], dtype=dtype)
            for _, dtype, shape in self.outputs
        ]


class BalancedEntry(Entry):
    """A router, and then the balance of its logits. They are one op, so that their gradients can be one kernel."""

    KIND = "balanced_router"

    def __init__(self, key: str) -> None:
        keys = json.loads(key)
        self.key, self.router, self.balance = key, entry_of(keys["router"]), entry_of(keys["balance"])
        self.roles = self.router.roles | {name: role for name, role in self.balance.roles.items() if name != "ids"}
        self.outputs = [*self.router.outputs, *self.balance.outputs]
        self.output_names = self.router.output_names + self.balance.output_names
        spec = json.loads(self.router.native.spec())
        self._top_k = spec["top_k"]
        self._counted = self.output_names.index("logical_ids" if spec["remap"] != "none" or spec["packed"] else "ids")

    def launch(self, named: dict[str, Any], out: Sequence[torch.Tensor] | None) -> Sequence[torch.Tensor]:
        routed = len(self.router.outputs)
        of_router, of_balance = (
            {name: value for name, value in named.items() if name in entry.roles}
            for entry in (self.router, self.balance)
        )
        routes = self.router.launch(of_router, out and out[:routed])
        if "ids" in self.balance.roles:
            of_balance["ids"] = routed_columns(routes[self._counted], self._top_k)
        loss, *sums = self.balance.launch(of_balance, out and out[routed:])
        # Autograd would not let the caller add to a view in place.
        return [*routes, loss.squeeze_(), *sums]

    def empty_outputs(self, named: Mapping[str, Any]) -> list[torch.Tensor]:
        loss, *sums = self.balance.empty_outputs(named)
        return [*self.router.empty_outputs(named), loss.new_empty(()), *sums]


def signed_ids(ids: torch.Tensor) -> torch.Tensor:
    return ids.view(torch.int32) if ids.dtype == torch.uint32 else ids


def routed_columns(ids: torch.Tensor, top_k: int) -> torch.Tensor:
    """A router's ids as other kernels take them: signed, and without the shared experts'."""
    return signed_ids(ids)[:, :top_k].contiguous()


def _number(keyword: Keyword, named: Mapping[str, Any], sizes: Mapping[str, Any]) -> Any:
    if keyword.is_optional:
        return named.get(keyword.name) or _value_of(keyword.least, sizes)
    # Only a size is compared, since a comparison ties a trace to its outcome.
    if keyword.least == 1 and named.get(keyword.name, 0) < 1:
        raise InputError(f"{keyword.name} must be given, and be at least 1")
    return named.get(keyword.name, 0)


# Never emptied, since a compiled graph names its kernels by key and may outlive the object that made them.
_entries: dict[str, Entry] = {}


def entry_of(key: str) -> Entry:
    if entry := _entries.get(key):
        return entry
    return _entries.setdefault(key, (BalancedEntry if json.loads(key)["kernel"] == BalancedEntry.KIND else Entry)(key))


def key_of(kind: str, schedule: str | None, fields: Mapping[str, object]) -> str:
    """Validates a spec, and gives a text that stands for it in any process. A field of None is left at its default."""
    if fields.get("kernel", kind) != kind:
        raise InputError(f"kernel must be {kind!r} here, not {fields['kernel']!r}")
    if not isinstance(schedule, str | None):
        raise InputError(f"schedule must be a schedule's name, not {schedule!r}")
    known = json.loads(_native.blank_spec(kind))
    # A name that is no field's is passed on even with None, to be refused.
    plain = {name: plain_value(name, value) for name, value in fields.items() if value is not None or name not in known}
    shortest = json.loads(_native.shortest_spec(json.dumps({**plain, "kernel": kind})))
    return json.dumps({"kernel": kind, **shortest, **({} if schedule is None else {"schedule": schedule})})


def plain_value(name: str, value: object) -> object:
    if isinstance(value, torch.dtype):
        return str(value).removeprefix("torch.")
    if isinstance(value, str | int | float | None):
        return value
    if getattr(value, "shape", None) == () and hasattr(value, "item"):  # such as a NumPy integer
        return value.item()
    raise InputError(f"{name} must be a number, a string, a bool or a dtype, not {type(value).__name__}")
