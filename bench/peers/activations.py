"""vLLM's activation, and torch's ways to move as many bytes."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

import torch

from bench.harness.contender import Contender, Launch, Tensors
from bench.harness.inputs import Inputs
from bench.harness.suite import Cell
from bench.peers.pdl import AS_BUILT


def silu_peers() -> list[Contender]:
    return [Contender("vllm.silu_and_mul", AS_BUILT, _vllm_silu)]


def copy_peers() -> list[Contender]:
    return [Contender(f"torch.{op}", AS_BUILT, functools.partial(_copy, op)) for op in ("copy_", "neg", "add")]


@contextmanager
def _vllm_silu(cell: Cell, inputs: Inputs) -> Iterator[Launch]:
    import_module("vllm._custom_ops")
    output = inputs.buffers[0].new_empty((cell.rows, inputs.buffers[0].shape[1] // 2))

    def launch(operand: torch.Tensor) -> Tensors:
        torch.ops._C.silu_and_mul(output, operand)
        return {"output": output}

    yield launch


@contextmanager
def _copy(op: str, cell: Cell, inputs: Inputs) -> Iterator[Launch]:
    """`add` reads twice what it writes, as an activation does. The others split the same bytes evenly."""
    size = inputs.buffers[0].numel() // 2
    output = inputs.buffers[0].new_empty(size if op == "add" else size * 3 // 2)

    def launch(operand: torch.Tensor) -> Tensors:
        source = operand.view(-1)
        if op == "add":
            torch.add(source[:size], source[size:], out=output)
        elif op == "neg":
            torch.neg(source[: len(output)], out=output)
        else:
            output.copy_(source[: len(output)])
        return {"output": output}

    yield launch
