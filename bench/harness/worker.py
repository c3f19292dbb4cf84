"""Keeps a session in a child process, so that a kernel that faults or hangs does not end the run."""

import multiprocessing
from collections import Counter
from collections.abc import Callable, Hashable
from multiprocessing.connection import Connection
from typing import TypeVar, cast

from bench.harness.results import Timing, describe_error

# Forking shares one import of torch. It is safe because the parent never touches CUDA.
PROCESSES = multiprocessing.get_context("fork")

# Each crash costs a new process, so a contender that keeps crashing is dropped.
CRASH_LIMIT = 3

Reply = TypeVar("Reply")


class WorkerLostError(Exception):
    pass


class Worker:
    """Starts its process again on the call after one is lost."""

    def __init__(self, open_session: Callable[[], object], timeout_s: float) -> None:
        self._open_session = open_session
        self._timeout_s = timeout_s
        self._start()

    def call(self, method: Callable[..., Reply], *arguments: object) -> Reply:
        """Calls a method of the session."""
        if self._connection.closed:
            self._start()
        try:
            self._connection.send((method, arguments))
            if not self._connection.poll(self._timeout_s):
                raise WorkerLostError(f"no answer in {self._timeout_s:g} s")
            reply = self._connection.recv()
            if isinstance(reply, WorkerLostError):
                raise reply
        except WorkerLostError:
            self.close()
            raise
        except (EOFError, OSError) as error:
            self.close()
            raise WorkerLostError(f"the process ended with status {self._process.exitcode}") from error
        return cast(Reply, reply)

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._connection.close()

    def _start(self) -> None:
        self._connection, child_end = PROCESSES.Pipe()
        self._process = PROCESSES.Process(target=self._serve, args=(child_end,))
        self._process.start()
        child_end.close()

    def _serve(self, connection: Connection) -> None:
        # With the parent's end closed here, the parent's death ends this process too.
        self._connection.close()
        try:
            session = self._open_session()
            while True:
                method, arguments = connection.recv()
                connection.send(method(session, *arguments))
        except EOFError:
            return
        except Exception as error:  # noqa: BLE001 - the parent reports it
            connection.send(WorkerLostError(describe_error(error)))
            # Staying until killed lets the parent send its request and read this answer.
            while connection.poll(None) and connection.recv():
                pass


class CrashGuard:
    """Turns a lost worker into a timing with an error."""

    def __init__(self) -> None:
        self._crashes: Counter[Hashable] = Counter()

    def measure(self, name: str, variant: str, identity: Hashable, call: Callable[[], Timing]) -> Timing:
        """Calls with one `identity` share their count of crashes."""
        if self._crashes[identity] >= CRASH_LIMIT:
            error = f"skipped after {CRASH_LIMIT} crashes"
        else:
            try:
                return call()
            except WorkerLostError as lost:
                self._crashes[identity] += 1
                error = f"crashed: {lost}"
        return {"name": name, "variant": variant, "error": error}
