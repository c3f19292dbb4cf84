"""Checks a case's outputs: numbers against float64, and sorts exactly."""

import functools
from collections.abc import Callable

import torch

from bench.around.contender import Tensors
from bench.around.formulas import FORMULAS
from bench.around.inputs import Inputs
from bench.around.workloads import COPY, Activation, Case, Chain
from bench.reference import MOEGEN_TOLERANCE, PEER_TOLERANCES, Reference, Tolerance, WrongOutputError

Check = Callable[[Tensors, bool], None]  # takes whether the outputs are moe-gen's

# Absolute. The one for f32 weights is too tight for a product that rounds them to TF32.
LOGIT_TOLERANCES = {"bf16": 5e-4, "f32": 1e-4}
# The error of f32 sums in the logits carries over to the keys and the weights.
GATED_TOLERANCE = Tolerance(key=5e-4, weight=1e-3)
BF16_ROUNDING = 2**-8


def check_for(case: Case, inputs: Inputs) -> Check:
    """For the launch that reads the last buffer."""
    if isinstance(case, Chain):
        return _ChainCheck(case, inputs)
    if case.formula == COPY:
        return _check_copy
    expected = FORMULAS[case.formula](inputs.buffers[-1][: case.computed_rows].double())
    return functools.partial(_check_activation, case, expected)


class _ChainCheck:
    def __init__(self, case: Chain, inputs: Inputs) -> None:
        self._case = case
        self._operand = inputs.buffers[-1]
        self._given_weights = inputs.weights
        self._logits = self._operand if inputs.hidden is None else inputs.hidden.double() @ self._operand.double().T
        self._router = Reference(case.layer.model, self._logits, inputs.bias) if "route" in case.stages else None

    def __call__(self, outputs: Tensors, is_ours: bool) -> None:
        case = self._case
        if "logits" in outputs:
            tolerance = LOGIT_TOLERANCES[case.layer.gate_dtype]
            _require_close("logits", outputs["logits"], self._logits, relative=0.0, absolute=tolerance)
        if self._router is not None:
            ours = GATED_TOLERANCE if "gate" in case.stages else MOEGEN_TOLERANCE
            self._router.check((outputs["weights"], outputs["ids"]), ours if is_ours else PEER_TOLERANCES["f32"])
        if "sort" in case.stages:
            ids = outputs.get("ids", self._operand).flatten().long()
            if case.layout == "blocks":
                _check_blocks(case, ids, outputs, is_ours)
            else:
                _check_ragged(case, ids, outputs.get("weights", self._given_weights), outputs)


def _check_blocks(case: Chain, ids: torch.Tensor, outputs: Tensors, is_ours: bool) -> None:
    """A peer may order an expert's slots as it likes, and may leave what follows the total unwritten."""
    slots = len(ids)
    counts = ids.bincount(minlength=case.layer.model.experts)
    padding = -counts % case.block
    owners = torch.repeat_interleave(counts + padding)
    total = len(owners)
    sorted_ids, order = ids.sort(stable=True)
    expected = ids.new_full((total,), slots)
    expected[torch.arange(slots, device=ids.device) + (padding.cumsum(0) - padding)[sorted_ids]] = order

    entries = outputs["sorted_ids"][:total].long()
    if not is_ours and len(entries) == total:
        entries = entries[(owners * (slots + 1) + entries).argsort()]
    _require_equal("num_tokens_post_pad", outputs["num_tokens_post_pad"], ids.new_tensor([total]))
    _require_equal("sorted_ids", entries, expected)
    _require_equal("expert_ids", outputs["expert_ids"][: total // case.block], owners[:: case.block])
    if is_ours and (
        (outputs["sorted_ids"][total:] != slots).any() or (outputs["expert_ids"][total // case.block :] != -1).any()
    ):
        raise WrongOutputError("wrong padding after the total")


def _check_ragged(case: Chain, ids: torch.Tensor, weights: torch.Tensor, outputs: Tensors) -> None:
    counts = ids.bincount(minlength=case.layer.model.experts)
    order = ids.argsort(stable=True)
    expected = {
        "counts": counts,
        "offsets": torch.cat((counts.new_zeros(1), counts.cumsum(0))),
        "scatter": order,
        "gather": order // case.layer.model.top_k,
        "sorted_weights": weights.flatten()[order],
        "routed_rows": ids.new_tensor([len(ids)]),
    }
    for name, values in expected.items():
        _require_equal(name, outputs[name], values)


def _check_activation(case: Activation, expected: torch.Tensor, outputs: Tensors, is_ours: bool) -> None:
    # vLLM rounds the gate's half before it multiplies.
    roundings = 1 if is_ours else 2
    computed, skipped = outputs["output"][: case.computed_rows], outputs["output"][case.computed_rows :]
    _require_close("output", computed, expected, relative=1.05 * roundings * BF16_ROUNDING, absolute=1e-4)
    if not skipped.isnan().all():
        raise WrongOutputError("rows past valid_rows were written")


def _check_copy(outputs: Tensors, is_ours: bool) -> None:
    if outputs["output"].isnan().any():
        raise WrongOutputError("some bytes were not moved")


def _require_equal(name: str, actual: torch.Tensor, expected: torch.Tensor) -> None:
    if not torch.equal(actual.to(expected.dtype), expected):
        raise WrongOutputError(f"wrong {name}")


def _require_close(name: str, actual: torch.Tensor, expected: torch.Tensor, relative: float, absolute: float) -> None:
    if actual.shape != expected.shape:
        raise WrongOutputError(f"{name} has shape {actual.shape}, not {expected.shape}")
    actual = actual.double()
    if wrong := int((~torch.isclose(actual, expected, rtol=relative, atol=absolute)).sum()):
        error = float((actual - expected).abs().max())
        raise WrongOutputError(
            f"{wrong} of {expected.numel()} values of {name} are wrong; the largest error is {error:.2g}"
        )
