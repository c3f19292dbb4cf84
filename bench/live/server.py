"""One engine's HTTP server on loopback: its process, its log, and the requests and orders that it takes."""

import contextlib
import json
import os
import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

from bench.live import engines, inside
from bench.live.plan import MODES, Job, Workload

_ROOT = Path(__file__).parents[2]


class ServerError(Exception):
    pass


# What a server that has failed can raise.
FAILURES = (ServerError, OSError, HTTPException)


def free_ports() -> Iterator[int]:
    """Each with the one after it. They lie below the ephemeral range, so no connection takes one during a start."""
    for port in range(21000, 22000, 2):
        with contextlib.suppress(OSError):
            with socket.socket() as first, socket.socket() as second:
                first.bind(("127.0.0.1", port))
                second.bind(("127.0.0.1", port + 1))
            yield port


class Server:
    def __init__(self, job: Job, folder: Path, log: Path, port: int) -> None:
        self.job, self.log, self.port = job, log, port
        # No wait lasts beyond this time of the monotonic clock.
        self.deadline = 0.0
        self._folder = folder
        self._engine = engines.BY_NAME[job.engine]
        self._process: subprocess.Popen[bytes] | None = None

    def command(self, python: str, workload: Workload, more: Sequence[str]) -> tuple[list[str], dict[str, str]]:
        """Fills the server's folder, and returns its command line and environment."""
        job, model = self.job, self._folder / "model"
        model.mkdir(parents=True)
        (model / "config.json").write_text(json.dumps(job.config, indent=1))
        for file in job.folder.iterdir() if job.folder else ():
            if file.name != "config.json":
                (model / file.name).symlink_to(file)
        (self._folder / inside.ORDER).write_bytes(inside.REST)
        environment = {name: value for name, value in os.environ.items() if name != "MOEGEN_PLUGIN"}
        if switch := MODES[job.mode]:
            environment["MOEGEN_PLUGIN"] = switch
        paths = (str(self._folder), str(_ROOT), environment.get("PYTHONPATH"))
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        environment |= {inside.FOLDER_VARIABLE: str(self._folder), "PYTHONUNBUFFERED": "1"}
        self._engine.prepare(self._folder, environment)
        return [python, *self._engine.arguments(job, workload, model, self.port), *more], environment

    def start(self, command: Sequence[str], environment: dict[str, str]) -> None:
        with self.log.open("wb") as log:
            self._process = subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def wait_until(self, is_done: Callable[[], bool], what: str) -> None:
        while not is_done():
            process = self._process
            if process is None or process.poll() is not None:
                raise ServerError(f"the server ended while the benchmark waited for {what}")
            if time.monotonic() > self.deadline:
                raise ServerError(f"time ran out while the benchmark waited for {what}")
            time.sleep(0.25)

    def is_healthy(self) -> bool:
        try:
            self._call("GET", "/health", None)
        except FAILURES:
            return False
        return True

    def generate(self, requests: int, length: int, tokens: int, seed: int = 0) -> float:
        """Sends random prompts, which are the same for every server of a model. Returns the seconds that they took."""
        draw = random.Random(f"{requests} {length} {seed}")
        ids = range(2, self.job.text_config["vocab_size"])
        path, body = self._engine.request([draw.choices(ids, k=length) for _ in range(requests)], tokens)
        encoded = json.dumps(body).encode()
        began = time.perf_counter()
        self._call("POST", path, encoded)
        return time.perf_counter() - began

    def order(self, order: bytes) -> None:
        """The worker obeys at its next step, so this makes it take one."""
        with (self._folder / inside.ORDER).open("r+b") as file:
            file.write(order)
        self.generate(1, 2, 1)

    def take_recording(self) -> dict[str, Any]:
        path = self._folder / inside.REPLY
        self.order(inside.REST)
        # The worker replies before it runs that step.
        if not path.exists():
            raise ServerError("the worker left no recording, so the benchmark's hooks do not reach it")
        recording: dict[str, Any] = json.loads(path.read_text())
        path.unlink()
        if "error" in recording:
            raise ServerError(f"the worker could not record: {recording['error']}")
        return recording

    def _call(self, method: str, path: str, body: bytes | None) -> None:
        patience = self.deadline - time.monotonic()
        if patience <= 0:
            raise ServerError("time ran out")
        with contextlib.closing(HTTPConnection("127.0.0.1", self.port, timeout=patience)) as connection:
            connection.request(method, path, body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            answer = response.read()
        if response.status != 200:
            raise ServerError(f"{path} answered {response.status}: {answer[:400].decode(errors='replace')}")
