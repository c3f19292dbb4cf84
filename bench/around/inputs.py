"""A case's tensors, made on the GPU."""

import math
from dataclasses import dataclass

import torch

from bench.around.workloads import Activation, Case, Chain
from bench.inputs import BIAS_DEVIATION, DEVICE, LOGIT_DEVIATION, TORCH_DTYPES, rotation_length
from bench.workloads import PREFILL_ROWS

# Wide enough that some values pass the activations' clamps.
ACTIVATION_DEVIATION = 3.0


@dataclass(frozen=True)
class Inputs:
    # The first stage's operand, among whose copies the launches rotate.
    buffers: list[torch.Tensor]
    needs_eviction: bool
    hidden: torch.Tensor | None = None
    bias: torch.Tensor | None = None
    # What a ragged sort of given ids puts in order.
    weights: torch.Tensor | None = None


def make_inputs(case: Case, cold_bytes: int) -> Inputs:
    return _chain_inputs(case, cold_bytes) if isinstance(case, Chain) else _activation_inputs(case, cold_bytes)


def _chain_inputs(case: Chain, cold_bytes: int) -> Inputs:
    torch.manual_seed(0)
    layer, model = case.layer, case.layer.model
    bias = _normal((model.experts,), torch.float32, BIAS_DEVIATION) if model.has_bias else None
    hidden = weights = None
    if case.stages[0] == "gate":
        hidden = _normal((case.rows, layer.hidden), torch.bfloat16, 1.0)
        deviation = LOGIT_DEVIATION / math.sqrt(layer.hidden)
        operand = _normal((model.experts, layer.hidden), TORCH_DTYPES[layer.gate_dtype], deviation)
    else:
        operand = _normal((case.rows, model.experts), torch.float32, LOGIT_DEVIATION)
    if case.stages[0] == "sort":
        weights, ids = operand.topk(model.top_k)
        operand = ids.int()
    # In a model, a layer's gate weights are always cold.
    rotates = hidden is not None or case.rows >= PREFILL_ROWS
    return Inputs(*_rotation(operand, operand.nbytes, cold_bytes if rotates else 0), hidden, bias, weights)


def _activation_inputs(case: Activation, cold_bytes: int) -> Inputs:
    torch.manual_seed(0)
    operand = _normal((case.rows, case.input_width), torch.bfloat16, ACTIVATION_DEVIATION)
    bytes_read = operand[: case.computed_rows].nbytes
    return Inputs(*_rotation(operand, bytes_read, cold_bytes if case.rows >= PREFILL_ROWS else 0))


def _normal(shape: tuple[int, ...], dtype: torch.dtype, deviation: float) -> torch.Tensor:
    return torch.empty(shape, dtype=dtype, device=DEVICE).normal_(0.0, deviation)


def _rotation(operand: torch.Tensor, bytes_read: int, cold_bytes: int) -> tuple[list[torch.Tensor], bool]:
    count = rotation_length(bytes_read, cold_bytes)
    # The launches before the checked one get other values, so that what they leave behind cannot pass for its output.
    other = operand.roll(1, 0)
    return [*(other.clone() for _ in range(count - 1)), operand], count * bytes_read < cold_bytes
