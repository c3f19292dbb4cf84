"""moe-gen's variants as contenders. A whole chain is one launch call."""

import ctypes
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch

from bench.around.contender import Contender, Launch, Tensors
from bench.around.inputs import Inputs
from bench.around.workloads import ACTIVATION_WIDTH, COPY, Activation, Case, Chain
from bench.c_api import ActivationArgs, GateArgs, Kind, Library, RouteArgs, SortArgs, SortOutputs
from bench.inputs import DEVICE, empty_output
from bench.ours import SPEC_OVERRIDES, load_library
from bench.results import CONSTANT_TABLES, DEFAULTS, MOEGEN, PDL_OFF, PDL_ON

Spec = dict[str, object]

VARIANTS_WITH_TABLES = {variant: SPEC_OVERRIDES[variant] for variant in (CONSTANT_TABLES, DEFAULTS, PDL_OFF)}
VARIANTS_WITHOUT_TABLES: dict[str, dict[str, bool]] = {PDL_ON: {}, PDL_OFF: {"pdl": False}}


@dataclass(frozen=True)
class _Call:
    args: ctypes.Structure
    rotating_field: str
    outputs: Tensors
    # `args` holds only its address.
    valid_rows: torch.Tensor | None = None


def moegen_contenders(case: Case, library_path: Path) -> list[Contender]:
    if isinstance(case, Activation) and case.formula == COPY:
        return []
    kind, spec = _spec(case)
    variants = VARIANTS_WITH_TABLES if kind in ("router", "gate") else VARIANTS_WITHOUT_TABLES
    return [
        Contender(MOEGEN, variant, functools.partial(_bind, library_path, kind, {**spec, **overrides}))
        for variant, overrides in variants.items()
    ]


def _spec(case: Case) -> tuple[Kind, Spec]:
    if isinstance(case, Activation):
        return "activation", {"kernel": "activation", "formula": case.formula, "width": ACTIVATION_WIDTH}
    layer, model = case.layer, case.layer.model
    gate: Spec = {"hidden_size": layer.hidden, "gate_dtype": layer.gate_dtype} if "gate" in case.stages else {}
    sort: Spec = {"sort": case.layout} if "sort" in case.stages else {}
    if "route" in case.stages:
        return "router", model.spec("f32") | gate | sort
    if gate:
        return "gate", {"kernel": "gate", "experts": model.experts, "logits_dtype": "f32", **gate}
    return "sorter", {"kernel": "sort", "experts": model.experts, "top_k": model.top_k, **sort}


@functools.cache
def _prepare(library: Library, kind: Kind, fields: tuple[tuple[str, object], ...]) -> ctypes.c_void_p:
    return library.prepare(dict(fields), torch.cuda.current_device(), kind)


@contextmanager
def _bind(library_path: Path, kind: Kind, spec: Spec, case: Case, inputs: Inputs) -> Iterator[Launch]:
    library = load_library(library_path)
    handle = _prepare(library, kind, tuple(spec.items()))
    if isinstance(case, Activation):
        call = _activation_call(case)
    else:
        call = _chain_call(library, kind, case, inputs)
        workspace = torch.zeros(library.workspace_bytes(handle, case.rows, kind), dtype=torch.uint8, device=DEVICE)
        call.args.workspace, call.args.workspace_bytes = workspace.data_ptr(), workspace.numel()
    call.args.struct_size, call.args.rows = ctypes.sizeof(call.args), case.rows
    stream = torch.cuda.current_stream().cuda_stream

    def launch(operand: torch.Tensor) -> Tensors:
        setattr(call.args, call.rotating_field, operand.data_ptr())
        library.launch(handle, call.args, stream, kind)
        return call.outputs

    yield launch


def _addresses(tensors: Tensors) -> dict[str, int]:
    return {name: tensor.data_ptr() for name, tensor in tensors.items()}


def _address(tensor: torch.Tensor | None) -> int | None:
    return None if tensor is None else int(tensor.data_ptr())


def _activation_call(case: Activation) -> _Call:
    output = torch.empty((case.rows, ACTIVATION_WIDTH), dtype=torch.bfloat16, device=DEVICE)
    guard = None if case.valid_rows is None else torch.tensor([case.valid_rows], dtype=torch.int32, device=DEVICE)
    args = ActivationArgs(output=output.data_ptr(), valid_rows=_address(guard))
    return _Call(args, "input", {"output": output}, guard)


def _chain_call(library: Library, kind: Kind, case: Chain, inputs: Inputs) -> _Call:
    if kind == "gate":
        logits = torch.empty((case.rows, case.layer.model.experts), dtype=torch.float32, device=DEVICE)
        gate_args = GateArgs(hidden=_address(inputs.hidden), gate_logits=logits.data_ptr())
        return _Call(gate_args, "gate_weights", {"logits": logits})
    layout = _layout(library, case) if "sort" in case.stages else {}
    sort = SortOutputs(block_size=case.block, **_addresses(layout))
    if kind == "sorter":
        return _Call(SortArgs(weights=_address(inputs.weights), sort=sort), "ids", layout)
    routes = {"weights": empty_output(case.cell, torch.float32), "ids": empty_output(case.cell, torch.int32)}
    args = RouteArgs(bias=_address(inputs.bias), hidden=_address(inputs.hidden), sort=sort, **_addresses(routes))
    return _Call(args, "gate_weights" if "gate" in case.stages else "logits", routes | layout)


def _layout(library: Library, case: Chain) -> Tensors:
    experts, slots = case.layer.model.experts, case.rows * case.layer.model.top_k
    if case.layout == "blocks":
        length = library.sorted_length(experts, slots, case.block)
        sizes = {"sorted_ids": length, "expert_ids": -(-length // case.block), "num_tokens_post_pad": 1}
    else:
        sizes = {"counts": experts, "offsets": experts + 1, "gather": slots, "scatter": slots, "routed_rows": 1}
    tensors = {name: torch.empty(size, dtype=torch.int32, device=DEVICE) for name, size in sizes.items()}
    if case.layout == "ragged":
        tensors["sorted_weights"] = torch.empty(slots, dtype=torch.float32, device=DEVICE)
    return tensors
