"""The entry point that vLLM calls in each of its processes."""

from moegen._engines import switch
from moegen.vllm import _parts, _worker


def register() -> None:
    if switch.is_on():
        _parts.install()
        _worker.install()
