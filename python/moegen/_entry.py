"""What all users of one spec share: its prepared kernels, and what their calls take and give."""

import json
from collections.abc import Mapping
from typing import Any

import torch

from moegen import _native
from moegen._errors import InputError

_LEADS = ("logits", "hidden", "ids", "input")


class Entry:
    def __init__(self, key: str) -> None:
        fields = json.loads(key)
        schedule = fields.pop("schedule", None)
        self.key = key
        self.native = _native.Kernel(json.dumps(fields), schedule)
        # Copied out of the native object, which torch.compile cannot look into.
        self.roles = self.native.keywords()
        self.keywords_of_kind = frozenset(self.native.keywords_of_kind())
        self.outputs = self.native.outputs()
        self.output_names = tuple(name for name, _, _ in self.outputs)
        self.gate_rows = self.native.gate_rows()
        self.sorted_experts = self.native.sorted_experts()
        self.sorted_columns = self.native.sorted_columns()

    def empty_outputs(self, named: Mapping[str, Any]) -> list[torch.Tensor]:
        """For tracing, where sizes may be symbolic. The native module does the same for a plain call."""
        leads = [named[name] for name in _LEADS if name in named]
        if not leads:
            raise InputError(f"{next(iter(self.roles))} is missing")
        sizes = {"": 1, "rows": leads[0].shape[0] if leads[0].dim() > 0 else 0}
        if "block_size" in self.roles:
            block = named.get("block_size", 0)
            if block < 1:
                raise InputError("block_size must be given, and be at least 1")
            slots = sizes["rows"] * self.sorted_columns
            # Dynamo refuses sym_min of two constants, and its own min is symbolic already.
            least: Any = min if torch.compiler.is_dynamo_compiling() else torch.sym_min
            length = named.get("sorted_length") or slots + least(slots, self.sorted_experts) * (block - 1)
            sizes["sorted_length"] = length
            sizes["ceil(sorted_length / block_size)"] = (length + block - 1) // block
        return [
            leads[0].new_empty([factor * sizes[size] for factor, size in shape], dtype=dtype)
            for _, dtype, shape in self.outputs
        ]


# Never emptied, since a compiled graph names its kernels by key and may outlive the object that made them.
_entries: dict[str, Entry] = {}


def entry_of(key: str) -> Entry:
    return _entries.get(key) or _entries.setdefault(key, Entry(key))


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
