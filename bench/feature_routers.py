"""Routers with features switched on, each with the check of its outputs."""

import ctypes
import math
from collections.abc import Callable, Mapping

import torch

from bench.c_api import Indices, Library, RouteArgs
from bench.contender import Routes
from bench.inputs import DEVICE, Inputs
from bench.reference import MOEGEN_TOLERANCE, Reference, WrongOutputError
from bench.workloads import Cell, Model

REPLICATED_EXPERTS = 32
REPLICA_HASH = 2654435769
SHARED_WEIGHT = 0.5
PADDING_ROWS = 3

Replay = Callable[[], None]


def _require(condition: torch.Tensor | bool, fault: str) -> None:
    if not condition:
        raise WrongOutputError(fault)


def _indices(tensor: torch.Tensor) -> Indices:
    return Indices(tensor.data_ptr(), tensor.element_size())


def zipf(experts: int) -> torch.Tensor:
    weights = 1 / torch.arange(1, experts + 1, dtype=torch.float32, device=DEVICE)
    return weights / weights.sum()


def check_draws(ids: torch.Tensor, distribution: torch.Tensor) -> None:
    experts = len(distribution)
    _require(((ids >= 0) & (ids < experts)).all(), "ids out of range")
    _require((ids.sort(1).values.diff(dim=1) != 0).all(), "repeated ids")
    # Only the first draw follows the distribution itself. The constant covers the long tail of a small count.
    expected = distribution * len(ids)
    counts = torch.bincount(ids[:, 0].long(), minlength=experts)
    _require(((counts - expected).abs() <= 5 * expected.sqrt() + 3).all(), "the first column is off the distribution")


class Plain:
    """A model's own router. The others add to its spec, its arguments and its check."""

    label = "plain"

    @classmethod
    def spec(cls, model: Model) -> dict[str, object]:
        return {**model.spec("f32"), "constant_tables": True}

    def __init__(self, library: Library, router: ctypes.c_void_p, cell: Cell, inputs: Inputs) -> None:
        self._library = library
        self._router = router
        self._cell = cell
        self._inputs = inputs
        self._stream = torch.cuda.current_stream().cuda_stream
        shape = (cell.rows, cell.model.top_k + (1 if "shared_experts" in self.spec(cell.model) else 0))
        self.weights = torch.empty(shape, dtype=torch.float32, device=DEVICE)
        self.ids = torch.empty(shape, dtype=torch.int32, device=DEVICE)
        self._workspace = self.ids.new_zeros(library.workspace_bytes(router, cell.rows), dtype=torch.uint8)
        self._args = RouteArgs(
            struct_size=ctypes.sizeof(RouteArgs),
            rows=cell.rows,
            weights=self.weights.data_ptr(),
            ids=self.ids.data_ptr(),
            workspace=self._workspace.data_ptr(),
            workspace_bytes=self._workspace.numel(),
            bias=None if inputs.bias is None else inputs.bias.data_ptr(),
            **self._make_arguments(),
        )

    def launch(self, logits: torch.Tensor) -> Routes:
        self._args.logits = logits.data_ptr()
        self._library.launch(self._router, self._args, self._stream)
        return self.weights, self.ids

    def check(self, replay: Replay, plain: "Plain") -> None:
        """`replay` must end by routing the last buffer of logits. `plain` has done so already."""
        self._overwrite(replay)
        self._reference().check((self.weights, self.ids), MOEGEN_TOLERANCE)

    def _make_arguments(self) -> Mapping[str, object]:
        return {}

    def _reference(self) -> Reference:
        return Reference(self._cell.model, self._inputs.logit_buffers[-1], self._inputs.bias)

    def _overwrite(self, replay: Replay) -> None:
        self.weights.fill_(math.nan)
        self.ids.fill_(-2)
        replay()


class Sampled(Plain):
    label = "sampled from zipf:1"

    @classmethod
    def spec(cls, model: Model) -> dict[str, object]:
        return {**super().spec(model), "select": "sample"}

    def check(self, replay: Replay, plain: Plain) -> None:
        self._overwrite(replay)
        check_draws(self.ids, self._distribution)
        self._reference().check_weights((self.weights, self.ids), MOEGEN_TOLERANCE)

    def _make_arguments(self) -> Mapping[str, object]:
        self._distribution = zipf(self._cell.model.experts)
        self._seed = torch.tensor([1, 0], dtype=torch.int64, device=DEVICE)
        # Passed although it is the default, since a bound Distributions passes it too.
        self._mode = torch.ones(1, dtype=torch.int32, device=DEVICE)
        return {
            "distribution": self._distribution.data_ptr(),
            "seed": self._seed.data_ptr(),
            "sample_mode": self._mode.data_ptr(),
        }


class Replicated(Plain):
    label = "guard, replicas, shared expert"

    @classmethod
    def spec(cls, model: Model) -> dict[str, object]:
        return {
            **super().spec(model),
            "guard": "count",
            "remap": "replicas",
            "shared_experts": 1,
            "shared_id": model.experts + REPLICATED_EXPERTS,
            "shared_weight": SHARED_WEIGHT,
        }

    def check(self, replay: Replay, plain: Plain) -> None:
        rows, top_k = self._cell.rows, self._cell.model.top_k
        logical = plain.ids.long()
        hashes = torch.arange(rows, device=DEVICE)[:, None] * REPLICA_HASH % 2**32
        physical = self._replica_map[logical, hashes % self._replica_count[logical].long()]
        # Ends with every row valid, which is how it is timed.
        for valid in (rows - PADDING_ROWS, rows):
            self._valid_rows.fill_(valid)
            self._overwrite(replay)
            weights, ids = self.weights[:valid], self.ids[:valid]
            _require((ids[:, :top_k] == physical[:valid]).all(), "wrong physical ids")
            same = torch.allclose(weights[:, :top_k], plain.weights[:valid], rtol=2 * MOEGEN_TOLERANCE.weight, atol=0.0)
            _require(same, "wrong weights")
            _require((ids[:, top_k] == self._physical_experts).all(), "wrong shared id")
            _require((weights[:, top_k] == SHARED_WEIGHT).all(), "wrong shared weight")
            _require((self.ids[valid:] == -1).all() & (self.weights[valid:] == 0).all(), "wrong padding")

    @property
    def _physical_experts(self) -> int:
        return self._cell.model.experts + REPLICATED_EXPERTS

    def _make_arguments(self) -> Mapping[str, object]:
        experts = self._cell.model.experts
        # Shuffled, so that a kernel that skipped the map would be caught.
        slots = torch.randperm(self._physical_experts, generator=torch.Generator().manual_seed(0)).int()
        replica_map = torch.full((experts, 2), -1, dtype=torch.int32)
        replica_map[:, 0] = slots[:experts]
        replica_map[:: experts // REPLICATED_EXPERTS, 1] = slots[experts:]
        self._replica_map = replica_map.to(DEVICE)
        self._replica_count = (self._replica_map >= 0).sum(1).int()
        self._valid_rows = torch.tensor([self._cell.rows], dtype=torch.int32, device=DEVICE)
        return {
            "valid_rows": self._valid_rows.data_ptr(),
            "replica_map": _indices(self._replica_map),
            "replica_width": replica_map.shape[1],
            "replica_count": _indices(self._replica_count),
        }


class Counted(Replicated):
    label = "guard, replicas, shared expert, load counts"

    @classmethod
    def spec(cls, model: Model) -> dict[str, object]:
        return {**super().spec(model), "count_load": True}

    def check(self, replay: Replay, plain: Plain) -> None:
        super().check(replay, plain)
        # One launch, since a replay adds up the load of every buffer.
        self._load.zero_()
        self.launch(self._inputs.logit_buffers[-1])
        routed = self.ids[:, : self._cell.model.top_k].flatten().long()
        _require((self._load == torch.bincount(routed, minlength=len(self._load))).all(), "wrong load")

    def _make_arguments(self) -> Mapping[str, object]:
        self._load = torch.zeros(self._physical_experts, dtype=torch.int32, device=DEVICE)
        return {**super()._make_arguments(), "load": self._load.data_ptr(), "load_size": len(self._load)}
