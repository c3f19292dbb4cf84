"""Checks the layouts of a sort, exactly."""

import torch

from bench.harness.checks import Trial, WrongOutputError, require_equal
from bench.harness.contender import Tensors
from bench.models import ModelCell


def check_sort(cell: ModelCell, layout: str, given: Tensors, trial: Trial) -> None:
    """`given` has the ids that were sorted and, for the ragged layout, their weights."""
    ids = given["ids"].flatten().long()
    if layout == "blocks":
        _check_blocks(cell, ids, trial.outputs, trial.is_ours)
    else:
        _check_ragged(cell, ids, given["weights"], trial.outputs)


def with_implied_routes(cell: ModelCell, outputs: Tensors) -> Tensors:
    """For a peer that gives only a ragged sort: its ids, its weights and the rest of the layout."""
    slots, shape = outputs["scatter"].long(), (cell.rows, cell.model.top_k)
    places = slots.argsort()
    return outputs | {
        "ids": torch.repeat_interleave(outputs["counts"])[places].view(shape),
        "weights": outputs["sorted_weights"][places].view(shape),
        "gather": slots // cell.model.top_k,
        "routed_rows": outputs["offsets"][-1:],
    }


def _check_blocks(cell: ModelCell, ids: torch.Tensor, outputs: Tensors, is_ours: bool) -> None:
    """A peer may order an expert's slots as it likes, and may leave what follows the total unwritten."""
    slots = len(ids)
    counts = ids.bincount(minlength=cell.model.experts)
    padding = -counts % cell.block
    owners = torch.repeat_interleave(counts + padding)
    total = len(owners)
    sorted_ids, order = ids.sort(stable=True)
    expected = ids.new_full((total,), slots)
    expected[torch.arange(slots, device=ids.device) + (padding.cumsum(0) - padding)[sorted_ids]] = order

    entries = outputs["sorted_ids"][:total].long()
    if not is_ours and len(entries) == total:
        entries = entries[(owners * (slots + 1) + entries).argsort()]
    require_equal("num_tokens_post_pad", outputs["num_tokens_post_pad"], ids.new_tensor([total]))
    require_equal("sorted_ids", entries, expected)
    require_equal("expert_ids", outputs["expert_ids"][: total // cell.block], owners[:: cell.block])
    if is_ours and (
        (outputs["sorted_ids"][total:] != slots).any() or (outputs["expert_ids"][total // cell.block :] != -1).any()
    ):
        raise WrongOutputError("wrong padding after the total")


def _check_ragged(cell: ModelCell, ids: torch.Tensor, weights: torch.Tensor, outputs: Tensors) -> None:
    counts = ids.bincount(minlength=cell.model.experts)
    order = ids.argsort(stable=True)
    expected = {
        "counts": counts,
        "offsets": torch.cat((counts.new_zeros(1), counts.cumsum(0))),
        "scatter": order,
        "gather": order // cell.model.top_k,
        "sorted_weights": weights.flatten()[order],
        "routed_rows": ids.new_tensor([len(ids)]),
    }
    for name, values in expected.items():
        require_equal(name, outputs[name], values)
