"""The torch.library ops, which calls go through when torch has to see them: under torch.compile, or with autograd.

An op names its spec by key. `names` has a word for each of its tensors, integers and factors, in that order.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from moegen._entry import ARGUMENT_NAMES, Entry, entry_of
from moegen._errors import Error, InputError

library = torch.library.Library("moegen", "DEF")
_TAGS = (torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides)
_NUMBERS = "SymInt[] integers, float[] factors"
# Gives the outputs, and then updated copies of those inputs that a launch writes to, such as `load`.
# With a loss, it gives `tallies` last.
library.define(f"run(str key, str names, Tensor[] tensors, {_NUMBERS}) -> Tensor[]", tags=_TAGS)
# `written` holds those inputs, and then the outputs.
library.define(f"run_into(str key, str names, Tensor[] read, Tensor(a!)[] written, {_NUMBERS}) -> ()", tags=_TAGS)
# An op, so that torch.compile can trace a backward pass that fails only as it runs. It waits for the device.
library.define(
    "no_gradient(str what, Tensor of_output, SymInt[] shape, ScalarType dtype) -> Tensor",
    tags=(*_TAGS, torch.Tag.cudagraph_unsafe),
)

Tensors = list[torch.Tensor]


def named_values(names: str, *values: Sequence[object]) -> dict[str, Any]:
    return dict(zip(names.split(), (value for group in values for value in group), strict=True))


def _copy_written(entry: Entry, named: dict[str, Any]) -> Tensors:
    copies = {name: value.clone() for name, value in named.items() if entry.roles.get(name) == "written"}
    named.update(copies)
    return list(copies.values())


def _tallies(entry: Entry, outputs: Sequence[torch.Tensor]) -> Tensors:
    """A loss's `counts` and then its `live_rows`, copied for the backward pass.

    Callers all-reduce those outputs in place, which autograd does not notice. A compiler would drop a copy that was
    made outside the op.
    """
    if "loss" not in entry.output_names:
        return []
    named = dict(zip(entry.output_names, outputs, strict=True))
    return [torch.cat([named["counts"].flatten(), named["live_rows"]])]


def _run(key: str, names: str, tensors: Tensors, integers: list[int], factors: list[float]) -> Tensors:
    entry, named = entry_of(key), named_values(names, tensors, integers, factors)
    copies = _copy_written(entry, named)
    outputs = entry.launch(named, None)
    return [*outputs, *copies, *_tallies(entry, outputs)]


def _fake_run(key: str, names: str, tensors: Tensors, integers: list[int], factors: list[float]) -> Tensors:
    entry, named = entry_of(key), named_values(names, tensors, integers, factors)
    outputs = entry.empty_outputs(named)
    return [*outputs, *_copy_written(entry, named), *_tallies(entry, outputs)]


def _run_into(key: str, names: str, read: Tensors, written: Tensors, integers: list[int], factors: list[float]) -> None:
    entry = entry_of(key)
    first = len(written) - len(entry.outputs)
    entry.launch(named_values(names, read, written[:first], integers, factors), written[first:])


def _no_gradient(what: str, of_output: torch.Tensor, shape: list[int], dtype: torch.dtype) -> torch.Tensor:
    """A compiled function passes zeros back for a result that the loss does not use, and zeros give zeros."""
    if of_output.float().any():
        raise Error(f"moe-gen has no backward pass for {what}. Call it under torch.no_grad(), or detach its inputs")
    return of_output.new_zeros(shape, dtype=dtype)


def _fake_no_gradient(what: str, of_output: torch.Tensor, shape: list[int], dtype: torch.dtype) -> torch.Tensor:
    return of_output.new_empty(shape, dtype=dtype)


for _name, _real, _fake in (
    ("run", _run, _fake_run),
    ("run_into", _run_into, lambda *_: None),
    ("no_gradient", _no_gradient, _fake_no_gradient),
):
    library.impl(_name, _real, "CompositeExplicitAutograd")
    torch.library.register_fake(f"moegen::{_name}", _fake, lib=library)
for _name in ("run", "run_into"):
    # Torch would resolve a lazily negated view into a temporary, and free it while the kernel still runs.
    library.impl(_name, torch.library.fallthrough_kernel, "Negative")


def _by_role(entry: Entry, named: Mapping[str, Any]) -> list[dict[str, Any]]:
    groups: dict[str, dict[str, Any]] = {"read": {}, "written": {}, "int": {}, "float": {}}
    for name, value in named.items():
        if value is None and name in ARGUMENT_NAMES:
            continue
        if name not in entry.roles:
            raise InputError(f"this spec takes no '{name}'; it takes {', '.join(entry.roles)}")
        role = entry.roles[name]
        if isinstance(value, torch.Tensor) != (role in ("read", "written")):
            raise InputError(f"{name} must be {'a torch.Tensor' if role in ('read', 'written') else 'a number'}")
        groups[role][name] = value
    return list(groups.values())


def dispatch(entry: Entry, named: Mapping[str, Any], out: Sequence[torch.Tensor] | None) -> tuple[torch.Tensor, ...]:
    """Makes a call through the ops. torch.compile traces this function."""
    read, written, integers, factors = _by_role(entry, named)
    if out is not None and (not isinstance(out, tuple | list) or len(out) != len(entry.outputs)):
        raise InputError(f"out must be a tuple of ({', '.join(entry.output_names)})")
    names = " ".join([*read, *written, *integers, *factors])
    numbers = list(integers.values()), [float(factor) for factor in factors.values()]
    tensors = [*read.values(), *written.values()]
    wants_gradient = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in [*tensors, *(out or ())])

    if out is None and (wants_gradient or not written):
        results = torch.ops.moegen.run(entry.key, names, tensors, *numbers)
        for tensor, updated in zip(written.values(), results[len(entry.outputs) :], strict=False):
            tensor.copy_(updated)
        return tuple(results[: len(entry.outputs)])
    if wants_gradient:
        raise Error("out= cannot go with a tensor that requires a gradient. Leave it out, or use torch.no_grad()")
    if out is None:
        out = entry.empty_outputs({**read, **integers})
    torch.ops.moegen.run_into(entry.key, names, list(read.values()), [*written.values(), *out], *numbers)
    return tuple(out)
