"""The servers that the guides talk to: a real engine, or a stand-in for one."""

import json
import os
import signal
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress

import torch
from load_checks import served

import moegen
from moegen._engines.control import Control
from moegen._engines.forced import ServedLoad
from moegen._loads.decks import DeckShape

# Added to a guide's command, so that its server is private and small. The size of its cache is given, since an engine
# that works it out from the GPU's free memory is misled by the tests that run beside it.
ENGINES = {
    "vllm": "--host 127.0.0.1 --max-num-seqs 2 --kv-cache-memory-bytes 16777216 --gpu-memory-utilization 0.03",
    "sglang": "--host 127.0.0.1 --max-running-requests 2 --cuda-graph-bs-prefill 32 --max-total-tokens 4096"
    " --mem-fraction-static 0.97",
}
_PATIENCE_SECONDS = 600


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Engine:
    def __init__(self, process, log):
        self._process, self._log = process, log

    def wait_until(self, is_done):
        """`is_done` is given the log so far."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not is_done(log := self._log.read_text()):
            assert self._process.poll() is None, f"the server ended:\n{log}"
            assert time.monotonic() < deadline, f"time ran out:\n{log}"
            time.sleep(0.5)


def _is_healthy(port):
    with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=60):
        return True
    return False


def _ask_for_tokens(port, model):
    body = json.dumps({"model": model, "prompt": "A reader's request", "max_tokens": 4}).encode()
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/v1/completions", body, {"Content-Type": "application/json"}
    )
    with urllib.request.urlopen(request, timeout=_PATIENCE_SECONDS) as response:
        assert json.load(response)["usage"]["completion_tokens"] > 0


@contextmanager
def real_engine(name, script, model, port, log):
    """It has answered one request by the time it is given."""
    with log.open("w") as output:
        command = ["bash", "-ec", f"{script.rstrip()} {ENGINES[name]}"]
        process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
    try:
        engine = Engine(process, log)
        engine.wait_until(lambda _: _is_healthy(port))
        _ask_for_tokens(port, model)
        yield engine
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def stand_in(config, device):
    """Gives its port. It answers `moegen-load` with the plugin's own code, and routes random rows for a completion."""
    router = moegen.Router.from_config(config, deck=True, count_logical=True, advance_next=True)
    experts, layers = config["num_experts"], range(config["num_hidden_layers"])
    held = dict.fromkeys(layers, DeckShape.of(router.spec))
    load = ServedLoad(
        "real", held, experts=experts, layers=len(layers), routed=layers, seed=0, device=torch.device(device)
    )

    def complete():
        for layer in load.layers.values():
            router(torch.randn(64, experts, device=device), **layer.draw())

    with served(Control("test", load, 0, 1), complete=complete) as url:
        yield int(url.rpartition(":")[2])
