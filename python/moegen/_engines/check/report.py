"""What is logged about the comparisons, and when."""

import logging
import multiprocessing.util
import threading

import torch

from moegen._engines.check.tally import Counts, Tally
from moegen._engines.hooks import failure_of

_INTERVAL_S = 10.0
_PATIENCE_AT_EXIT_S = 1.0


def _number(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _sentence(part: str, tally: Tally, counts: Counts) -> str:
    facts = [_number(counts.calls, "call"), _number(counts.rows, "row")]
    facts += [_number(counts.near_ties, "near tie")] * tally.has_ties
    facts.append(_number(counts.differences, "real difference"))
    facts += [f"worst error {counts.worst_error:.2g}"] * tally.has_errors
    return f"{part.capitalize()}: {', '.join(facts)}."


class Report:
    def __init__(self, engine: str) -> None:
        self.tallies: dict[tuple[str, torch.device], Tally] = {}
        # Under the engine's own logger, since vLLM gives no other a level or a handler.
        self._logger = logging.getLogger(f"{engine}.moegen")
        self._left_out: dict[tuple[str, str], str] = {}
        self._last_facts = ""
        self._warned_of = 0
        self._has_begun = False
        self._has_ended = threading.Event()
        self._lock = threading.Lock()

    def begin(self) -> None:
        """Called in the process that runs the model, which may be a fork of the one that loaded the plugin."""
        if self._has_begun:
            return
        self._has_begun = True
        # A server's last steps are followed by no other, and its workers may be killed without a chance to report.
        threading.Thread(target=self._keep_logging, name="moegen-check", daemon=True).start()
        # Unlike atexit, this runs in a forked worker too.
        multiprocessing.util.Finalize(None, self.end, exitpriority=0)

    def leave_out(self, part: str, reason: str, *, is_failure: bool = False) -> None:
        # A reason may quote a shape, which must not make a new sentence of each batch size.
        key = part, "".join(letter for letter in reason if not letter.isdigit())
        if key not in self._left_out:
            self._left_out[key] = f"Some {part} calls were not compared: {reason.rstrip('.')}."
            self.begin()
            if is_failure:
                self._logger.warning(f"moe-gen cannot check a {part} call: {reason}")

    def fetch(self, patience: float = 0) -> None:
        for tally in list(self.tallies.values()):
            tally.fetch(patience)

    def log(self, *, is_last: bool = False) -> None:
        """Says nothing if there is no news. It warns if there are new differences, or at the end if there are any."""
        with self._lock:
            found = [(part, tally, tally.fetched()) for (part, _), tally in list(self.tallies.items())]
            found = [(part, tally, counts) for part, tally, counts in found if counts.calls]
            facts = " ".join([*(_sentence(*each) for each in found), *self._left_out.values()])
            if facts == self._last_facts and not is_last:
                return
            when = "in this run" if is_last else "so far"
            if differences := sum(counts.differences for _, _, counts in found):
                finding = f"found {_number(differences, 'real difference')} from the engine {when}"
                finding += ", and moe-gen's results were served"
            elif any(counts.rows for _, _, counts in found):
                finding = f"found no real difference from the engine {when}"
            else:
                finding = f"compared nothing {when}"
            is_warning = differences > (0 if is_last else self._warned_of)
            self._last_facts, self._warned_of = facts, differences
            self._logger.log(logging.WARNING if is_warning else logging.INFO, f"moe-gen's check {finding}. {facts}")

    def _keep_logging(self) -> None:
        while not self._has_ended.wait(_INTERVAL_S):
            self.log()

    def end(self) -> None:
        if not self._has_ended.is_set():
            self._has_ended.set()
            # After an error on the device, the counts of the last step still stand.
            failure_of(self.fetch, _PATIENCE_AT_EXIT_S)
            self.log(is_last=True)
