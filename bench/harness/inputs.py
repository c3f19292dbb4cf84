"""A cell's tensors, and the rotation that keeps them out of the L2 cache."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from bench.harness.timing import LAUNCHES

DEVICE = "cuda"
TORCH_DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
# From here on, an input with a row for each token is taken to come from memory.
PREFILL_ROWS = 4096


@dataclass(frozen=True)
class Inputs:
    # The launches rotate among `buffers`, as moe-gen's argument of this name. The last buffer is the one checked.
    operand: str
    buffers: list[torch.Tensor]
    # Even a buffer for each launch can fit in the L2, which must then be emptied between replays.
    needs_eviction: bool
    # The other tensors, by moe-gen's names.
    fixed: dict[str, torch.Tensor]


def empty(shape: int | Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    return torch.empty(shape, dtype=dtype, device=DEVICE)


def normal(shape: Sequence[int], dtype: torch.dtype, deviation: float) -> torch.Tensor:
    return empty(shape, dtype).normal_(0.0, deviation)


def on_device(values: object, dtype: torch.dtype) -> torch.Tensor:
    return torch.as_tensor(values, dtype=dtype, device=DEVICE)


def cold_in_prefill(rows: int, cold_bytes: int) -> int:
    return cold_bytes if rows >= PREFILL_ROWS else 0


def rotation(bytes_read: int, cold_bytes: int) -> tuple[int, bool]:
    """How many buffers fill `cold_bytes`, up to one for each launch, and whether even those fall short."""
    # A count that divides LAUNCHES keeps the rotation even from one replay to the next.
    count = next((n for n in range(1, LAUNCHES) if LAUNCHES % n == 0 and n * bytes_read >= cold_bytes), LAUNCHES)
    return count, count * bytes_read < cold_bytes


def rotating_copies(
    name: str, operand: torch.Tensor, cold_bytes: int, fixed: dict[str, torch.Tensor], rows_read: int | None = None
) -> Inputs:
    count, needs_eviction = rotation(operand[:rows_read].nbytes, cold_bytes)
    # The launches before the checked one get other values, so that what they leave behind cannot pass for its output.
    other = operand.roll(1, 0)
    return Inputs(name, [*(other.clone() for _ in range(count - 1)), operand], needs_eviction, fixed)
