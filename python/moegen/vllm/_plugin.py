"""The entry point that vLLM calls in each of its processes."""

from moegen._engines import switch


def register() -> None:
    if not switch.is_on("vllm"):
        return
    # Only now, since these import much of vLLM.
    from moegen.vllm import _forced, _layers, _sort_hook

    _layers.install()
    _sort_hook.install()
    if (source := switch.distribution_source()) is not None:
        _forced.install(source)
