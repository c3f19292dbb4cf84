"""The sort of a served model's slots into the blocks of its Triton experts."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import torch

import moegen
from moegen._engines import check, kernels, probe
from moegen._engines.check.slots import same_blocks
from moegen._engines.check.tally import Verdict
from moegen._engines.parts import Part


class Blocks(NamedTuple):
    """What an engine asks of a sort. With a map, other ranks' slots are dropped."""

    experts: int
    size: int
    length: int | None = None
    expert_map: torch.Tensor | None = None

    @property
    def kind(self) -> tuple[int, bool]:
        return self.experts, self.expert_map is not None

    @staticmethod
    def fields(experts: int, has_map: bool) -> dict[str, Any]:
        # The sum needs the positions, to skip those slots.
        dropping = {"sort_map": "drop", "sort_positions": True} if has_map else {}
        return {"sort": "blocks", "sort_experts": experts, **dropping}

    @property
    def arguments(self) -> dict[str, Any]:
        given = {"block_size": self.size, "expert_map": self.expert_map}
        return given if self.length is None else given | {"sorted_length": self.length}


# From ids to the sorted slots, each block's expert, and the number of places in use.
EngineSort = Callable[[torch.Tensor, Blocks], Sequence[torch.Tensor]]


class Sorted(NamedTuple):
    slots: torch.Tensor
    owners: torch.Tensor
    total: torch.Tensor
    positions: torch.Tensor | None

    @classmethod
    def of(cls, outputs: moegen.Outputs) -> Self:
        positions = getattr(outputs, "positions", None)
        return cls(outputs.sorted_ids, outputs.expert_ids, outputs.num_tokens_post_pad, positions)


def _make(columns: int, ids_dtype: torch.dtype, experts: int, has_map: bool) -> moegen.Sorter:
    fields = Blocks.fields(experts, has_map)
    return moegen.Sorter(experts=fields.pop("sort_experts"), top_k=columns, ids_dtype=ids_dtype, **fields)


def _judge(ours: Sorted, ids: torch.Tensor, blocks: Blocks, engine: EngineSort) -> Verdict:
    return same_blocks(ids, blocks.size, ours[:3], engine(ids, blocks))


def check_sort(ours: Sorted, ids: torch.Tensor, blocks: Blocks, engine: EngineSort) -> None:
    check.compare("sort", ids, _judge, ours, ids, blocks, engine)


def _compare(sorter: moegen.Sorter, like: torch.Tensor, blocks: Blocks, engine: EngineSort) -> None:
    ids = probe.skewed_ids(like, blocks.experts)
    ours = Sorted.of(sorter(ids, **blocks._replace(length=None).arguments))
    probe.require(_judge(ours, ids, blocks, engine), "blocks")


class ServedSort(Part):
    def __init__(self, idle: str) -> None:
        super().__init__("the sort", idle=idle)

    def sorter(self, ids: torch.Tensor, blocks: Blocks, engine: EngineSort) -> moegen.Sorter | None:
        """None if the engine is to sort."""
        key = ids.shape[-1], ids.dtype, *blocks.kind
        sorter: moegen.Sorter | None = self.admit(ids.device, _make, key, _compare, ids, blocks, engine)
        return sorter

    def run(self, sorter: moegen.Sorter, ids: torch.Tensor, blocks: Blocks, engine: EngineSort) -> Sorted | None:
        """None if the engine is to sort."""
        if (outputs := self.launch(sorter, ids, workspace=kernels.workspace(sorter, ids), **blocks.arguments)) is None:
            return None
        ours = Sorted.of(outputs)
        if check.is_on:
            check_sort(ours, ids, blocks, engine)
        return ours
