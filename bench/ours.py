"""moe-gen's variants as contenders."""

import ctypes
import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import torch

from bench import results
from bench.c_api import Library, RouteArgs
from bench.contender import Contender, Launch, Routes
from bench.inputs import empty_output
from bench.workloads import Cell, Model

SPEC_OVERRIDES = {
    results.CONSTANT_TABLES: {"constant_tables": True},
    results.DEFAULTS: {},
    results.PDL_OFF: {"constant_tables": True, "pdl": False},
    results.HEURISTIC: {"constant_tables": True},
}

load_library = functools.cache(Library)


def moegen_contenders(library_path: Path) -> list[Contender]:
    return [
        Contender(results.MOEGEN, variant, functools.partial(_bind, library_path, variant))
        for variant in SPEC_OVERRIDES
    ]


@functools.cache
def _prepare(library: Library, variant: str, model: Model, dtype: str) -> ctypes.c_void_p:
    with mock.patch.dict(os.environ, {"MOEGEN_TUNING": "off"} if variant == results.HEURISTIC else {}):
        return library.prepare({**model.spec(dtype), **SPEC_OVERRIDES[variant]}, torch.cuda.current_device())


@contextmanager
def _bind(library_path: Path, variant: str, cell: Cell, bias: torch.Tensor | None) -> Iterator[Launch]:
    library = load_library(library_path)
    router = _prepare(library, variant, cell.model, cell.dtype)
    weights, ids = empty_output(cell, torch.float32), empty_output(cell, torch.int32)
    workspace = ids.new_zeros(library.workspace_bytes(router, cell.rows), dtype=torch.uint8)
    stream = torch.cuda.current_stream().cuda_stream
    args = RouteArgs(
        struct_size=ctypes.sizeof(RouteArgs),
        rows=cell.rows,
        weights=weights.data_ptr(),
        ids=ids.data_ptr(),
        workspace=workspace.data_ptr(),
        workspace_bytes=workspace.numel(),
        bias=None if bias is None else bias.data_ptr(),
    )

    def launch(logits: torch.Tensor) -> Routes:
        args.logits = logits.data_ptr()
        library.launch(router, args, stream)
        return weights, ids

    yield launch
