"""The entry point that vLLM calls in each of its processes."""

from moegen._engines import check, switch
from moegen.vllm import _parts, _worker


def register() -> None:
    if switch.is_on():
        if switch.asks_for_check():
            check.start("vllm")
        _parts.install()
        _worker.install()
