"""moe-gen's kernels as contenders, called through the Python package."""

import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch

from bench.harness.contender import Contender, Launch, Tensors
from bench.harness.inputs import Inputs
from bench.harness.results import CONSTANT_TABLES, DEFAULTS, HEURISTIC, INVARIANT, MOEGEN, PDL_OFF, PDL_ON
from moegen import _entry

Fields = tuple[tuple[str, object], ...]

SPEC_OVERRIDES: dict[str, dict[str, bool]] = {
    CONSTANT_TABLES: {"constant_tables": True},
    DEFAULTS: {},
    HEURISTIC: {"constant_tables": True},
    INVARIANT: {"constant_tables": True, "batch_invariant": True},
    PDL_ON: {},
    PDL_OFF: {"pdl": False},
}
WITH_TABLES = (CONSTANT_TABLES, DEFAULTS, PDL_OFF)
WITHOUT_TABLES = (PDL_ON, PDL_OFF)


def variants_of(kind: type, spec: Mapping[str, object], variants: Sequence[str], **numbers: int) -> list[Contender]:
    """`kind` is one of the package's classes, and `numbers` are the launch arguments that are not tensors."""
    contenders = []
    for variant in variants:
        fields = {**spec, **SPEC_OVERRIDES[variant]}
        if variant == PDL_OFF and CONSTANT_TABLES in variants:
            fields |= SPEC_OVERRIDES[CONSTANT_TABLES]
        bind = functools.partial(_bind, kind, tuple(fields.items()), variant != HEURISTIC, numbers)
        contenders.append(Contender(MOEGEN, variant, bind))
    return contenders


@functools.cache
def _prepare(kind: Any, fields: Fields, with_records: bool) -> Any:
    if with_records:
        return kind(**dict(fields)).prepare()
    # The package shares one plan among all objects of a spec, and this one must neither take nor become that plan.
    with mock.patch.dict(os.environ, MOEGEN_TUNING="off"), mock.patch.dict(_entry._entries, clear=True):
        return kind(**dict(fields)).prepare()


@contextmanager
def _bind(
    kind: type, fields: Fields, with_records: bool, numbers: Mapping[str, int], cell: object, inputs: Inputs
) -> Iterator[Launch]:
    kernel = _prepare(kind, fields, with_records)
    out = None

    def launch(operand: torch.Tensor) -> Tensors:
        # The first launch, which is outside the capture, allocates the outputs of all.
        nonlocal out
        out = kernel(**{inputs.operand: operand}, **inputs.fixed, **numbers, out=out)
        return dict(zip(kernel.outputs, out if isinstance(out, tuple) else (out,), strict=True))

    yield launch
