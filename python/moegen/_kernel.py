"""What all kinds of kernel have in common."""

import abc
import collections
import functools
import json
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, overload

import torch
from torch._C import _are_functorch_transforms_active, _is_tracing, _len_torch_dispatch_stack
from torch._C._functorch import is_functorch_wrapped_tensor
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from moegen import _devices, _ops
from moegen._devices import Device
from moegen._entry import entry_of, key_of
from moegen._errors import Error

if TYPE_CHECKING:

    class Outputs(tuple[torch.Tensor, ...]):
        """A named tuple of tensors, whose names depend on the spec."""

        def __getattr__(self, name: str) -> torch.Tensor: ...

else:

    class Outputs(abc.ABC):  # noqa: B024 - torch.compile needs plain named tuples, so they register and do not inherit
        """A named tuple of tensors, whose names depend on the spec."""

        __module__ = "moegen"


@functools.cache
def tuple_type(names: tuple[str, ...]) -> Any:
    make: Any = collections.namedtuple
    made = make("Outputs", names, module="moegen")
    made.__reduce__ = lambda outputs: (_remake_outputs, (names, tuple(outputs)))
    return Outputs.register(made)


def _remake_outputs(names: tuple[str, ...], tensors: tuple[torch.Tensor, ...]) -> Any:
    return tuple_type(names)(*tensors)


class Kernel:
    _kind: ClassVar[str]

    def __init__(self, *, device: Device = None, schedule: str | None = None, **fields: Any) -> None:
        """Validates the spec that `fields` give, without touching CUDA.

        `device` is where `prepare` and `tune` work by default. `schedule` names one to use at every row count.
        """
        if device is not None:
            _devices.parse(device)
        self.__setstate__((key_of(self._kind, schedule, fields), device))

    def __getstate__(self) -> tuple[str, Device]:
        return self._entry.key, self._device

    def __setstate__(self, state: tuple[str, Device]) -> None:
        key, self._device = state
        self._entry = entry_of(key)
        self._launch_if_plain = self._entry.native.launch_if_plain
        self._tuple = tuple_type(self._entry.output_names)

    def __repr__(self) -> str:
        fields = json.loads(self._entry.key)
        del fields["kernel"]
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in fields.items())})"

    @property
    def spec(self) -> dict[str, Any]:
        """A copy of every field. One that follows from others, such as `groups_kept`, is None unless it was set."""
        return dict(json.loads(self._entry.native.spec()))

    @property
    def resolved(self) -> dict[str, Any]:
        """As `spec`, with the values that the kernels use in place of those Nones."""
        return dict(json.loads(self._entry.native.resolved()))

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of what a call returns, in order."""
        return self._entry.output_names

    @property
    def gate_rows(self) -> int:
        """The most rows that count as a few for the gate, or 0 if there is no gate."""
        return self._entry.gate_rows

    def workspace_bytes(self, max_rows: int) -> int:
        """How long a `workspace` of the caller's own must be, for any call of up to that many rows."""
        return self._entry.native.workspace_bytes(max_rows)

    def prepare(self, device: Device = None) -> Self:
        """Compiles and loads the kernels for every row count, unless that has been done on this device."""
        target = _devices.resolve(self._device if device is None else device)
        if target.type == "cuda":
            self._entry.native.prepare(target.index)
        return self

    def tune(
        self,
        device: Device = None,
        *,
        rows: Sequence[int] = (),
        budget_seconds: float | None = None,
        progress: Callable[[str], None] | None = None,
    ) -> Self:
        """Times the schedules on an idle GPU, saves the fastest as tuning records, and prepares with them."""
        target = _devices.resolve(self._device if device is None else device)
        if target.type != "cuda":
            raise Error("tuning needs a GPU")
        self._entry.native.tune(target.index, list(rows), budget_seconds, progress)
        return self

    @overload
    def emit(
        self, stage: Literal["cubin"], *, rows: int = 1, arch: str | None = None, name: str | None = None
    ) -> bytes: ...
    @overload
    def emit(
        self,
        stage: Literal["mlir", "cuda", "ptx", "sass"] = "cuda",
        *,
        rows: int = 1,
        arch: str | None = None,
        name: str | None = None,
        launcher: bool = False,
    ) -> str: ...
    def emit(
        self,
        stage: str = "cuda",
        *,
        rows: int = 1,
        arch: str | None = None,
        name: str | None = None,
        launcher: bool = False,
    ) -> str | bytes:
        """The kernels that `rows` rows would launch, as `moe-gen emit` prints them. It needs no GPU."""
        code = self._entry.native.emit(stage, rows, arch, name, launcher)
        return code if stage == "cubin" else code.decode()

    def _run(self, named: dict[str, Any], out: Sequence[torch.Tensor] | None, as_type: type | None = None) -> Any:
        """Gives the outputs as a tuple, of `as_type` if there is one."""
        # The dispatcher costs several times what a launch does, so it is used only when something is watching.
        if not is_dynamo_compiling():
            if forward_ad._current_level >= 0 or _are_functorch_transforms_active():
                refuse_transformed(named)
            watched = _len_torch_dispatch_stack() or _is_tracing()
            if not watched and (outputs := self._launch_if_plain(named, out)) is not None:
                return outputs if as_type is None or type(outputs) is as_type else tuple.__new__(as_type, outputs)
        named.pop("workspace", None)  # an op uses moe-gen's own, so that it writes to none of its inputs
        outputs = _ops.dispatch(self._entry, named, out)
        return outputs if as_type is None else as_type(*outputs)


def refuse_transformed(named: dict[str, Any]) -> None:
    for name, value in named.items():
        if not isinstance(value, torch.Tensor):
            continue
        if is_functorch_wrapped_tensor(value):
            raise Error(
                f"{name} is inside a torch.func transform, and those cannot go through moe-gen's kernels. "
                "Take gradients with torch.autograd, and give a batch as more rows"
            )
        if forward_ad.unpack_dual(value).tangent is not None:
            raise Error(f"{name} has a tangent, and moe-gen has no forward-mode derivatives")
