"""The entry point that SGLang calls in each of its processes."""

from moegen._engines import check, switch


def register() -> None:
    try:
        if switch.is_on():
            # Only now, since it imports much of SGLang.
            from moegen.sglang import _hooks

            if switch.asks_for_check():
                check.start("sglang")
            _hooks.install(switch.distribution_source())
    except Exception as error:
        if switch.distribution_source() is None:
            raise
        # SGLang logs a plugin's exception and carries on, and would then serve the real load.
        raise SystemExit(f"moe-gen: {error}") from error
