"""Times a peer with PDL on and off, where it has that switch."""

import functools
from collections.abc import Callable
from typing import Any

from bench.harness.contender import Contender
from bench.harness.results import PDL_OFF, PDL_ON

# The variant of a kernel that decides on PDL for itself, as vLLM's compiled ones do.
AS_BUILT = "as built"


def with_and_without_pdl(name: str, bind: Callable[..., Any], **options: object) -> list[Contender]:
    settings = {PDL_ON: True, PDL_OFF: False}
    return [Contender(name, variant, functools.partial(bind, pdl=pdl, **options)) for variant, pdl in settings.items()]


@functools.cache
def loader_for_pdl_setting(loader: Any, pdl: bool) -> Any:
    """SGLang's own memo of built kernels is not keyed on PDL."""
    return functools.cache(loader.__wrapped__)
