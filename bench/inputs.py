"""A cell's tensors, made on the GPU."""

from dataclasses import dataclass

import torch

from bench.timing import LAUNCHES
from bench.workloads import PREFILL_ROWS, Cell

DEVICE = "cuda"
LOGIT_DEVIATION = 1.5
BIAS_DEVIATION = 0.1
TORCH_DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}


@dataclass(frozen=True)
class Inputs:
    logit_buffers: list[torch.Tensor]
    bias: torch.Tensor | None
    # Even a buffer for each launch can fit in the L2, which must then be emptied between replays.
    needs_eviction: bool


def rotation_length(buffer_bytes: int, cold_bytes: int) -> int:
    """How many buffers fill `cold_bytes`, up to one for each launch."""
    # A count that divides LAUNCHES keeps the rotation even from one replay to the next.
    return next((n for n in range(1, LAUNCHES) if LAUNCHES % n == 0 and n * buffer_bytes >= cold_bytes), LAUNCHES)


def make_inputs(cell: Cell, cold_bytes: int) -> Inputs:
    """From PREFILL_ROWS on, makes enough buffers to fill `cold_bytes`."""
    dtype = TORCH_DTYPES[cell.dtype]
    buffer_bytes = cell.rows * cell.model.experts * dtype.itemsize
    rotates = cell.rows >= PREFILL_ROWS
    count = rotation_length(buffer_bytes, cold_bytes) if rotates else 1

    generator = torch.Generator(DEVICE).manual_seed(0)

    def draw(shape: tuple[int, ...], dtype: torch.dtype, deviation: float) -> torch.Tensor:
        values = torch.empty(shape, dtype=dtype, device=DEVICE)
        return values.zero_() if cell.logits == "ties" else values.normal_(0.0, deviation, generator=generator)

    bias = draw((cell.model.experts,), torch.float32, BIAS_DEVIATION) if cell.model.has_bias else None
    buffers = [draw((cell.rows, cell.model.experts), dtype, LOGIT_DEVIATION) for _ in range(count)]
    return Inputs(buffers, bias, needs_eviction=rotates and count * buffer_bytes < cold_bytes)


def empty_output(cell: Cell, dtype: torch.dtype) -> torch.Tensor:
    return torch.empty((cell.rows, cell.model.top_k), dtype=dtype, device=DEVICE)
