"""One part's counts. They are kept on the device, so that a graph's replays add to them."""

import time
from typing import NamedTuple

import torch

from moegen._engines import kernels


class Verdict(NamedTuple):
    """One value for each row of a call. Only live rows count, whatever the other fields hold."""

    is_live: torch.Tensor
    differs: torch.Tensor
    is_near_tie: torch.Tensor | None = None
    error: torch.Tensor | None = None  # as a share of the row's largest value


def either(*verdicts: Verdict) -> Verdict:
    """For several outputs of one call, each with an error. A row differs if it does in any of them."""
    is_live, differs, error = (
        torch.stack([getattr(verdict, name) for verdict in verdicts]) for name in ("is_live", "differs", "error")
    )
    return Verdict(is_live.all(0), differs.any(0), error=error.amax(0))


class Counts(NamedTuple):
    calls: int
    rows: int
    near_ties: int
    differences: int
    worst_error: float


class Tally:
    def __init__(self, device: torch.device) -> None:
        self.has_ties = self.has_errors = False
        size, is_cuda = len(Counts._fields), device.type == "cuda"
        # An engine may make its first call in inference mode, and later ones outside it.
        with torch.inference_mode(False):
            self._counts = torch.zeros(size, dtype=torch.float64, device=device)
            self._places = torch.arange(size, device=device)
            self._on_host = torch.zeros(size, dtype=torch.float64, device="cpu", pin_memory=is_cuda)

    def add(self, verdict: Verdict) -> None:
        live, differs, is_near_tie, error = verdict
        self.has_ties |= is_near_tie is not None
        self.has_errors |= error is not None
        ties = torch.zeros_like(live) if is_near_tie is None else is_near_tie & ~differs
        rows = (torch.stack([live, ties, differs]) & live).sum(1, dtype=torch.float64)
        # Both updates are atomic, since an engine may run two batches on two streams.
        self._counts.index_add_(0, self._places[:-1], torch.cat([rows.new_ones(1), rows]))
        if error is not None:
            worst = error.double().nan_to_num(torch.inf, torch.inf).masked_fill(~live, 0).amax(0, keepdim=True)
            self._counts.scatter_reduce_(0, self._places[-1:], worst, "amax")

    def fetch(self, patience: float = 0) -> None:
        """Queues a copy to the host, and waits for at most `patience` seconds: the device may have hung."""
        device = self._counts.device
        if kernels.is_capturing(device):
            return
        self._on_host.copy_(self._counts, non_blocking=True)
        if patience and device.type == "cuda":
            deadline = time.monotonic() + patience
            while not torch.cuda.current_stream(device).query() and time.monotonic() < deadline:
                time.sleep(0.01)

    def fetched(self) -> Counts:
        """What has reached the host. It does not touch the device, so any thread may ask at any time."""
        calls, rows, near_ties, differences, worst_error = self._on_host.tolist()
        return Counts(int(calls), int(rows), int(near_ties), int(differences), worst_error)
