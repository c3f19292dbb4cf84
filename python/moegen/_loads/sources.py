"""From a source's name or file to each layer's load, and back to a file."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from moegen import _native
from moegen._loads.dumps import counts_in

SourceName: TypeAlias = str | os.PathLike[str]

# Values of sample_mode.
REAL, DRAW, BALANCED = 0, 1, 2
FILE_VERSION = 1


class Load(NamedTuple):
    mode: int
    shares: list[float]

    def as_entry(self) -> str | list[float]:
        """As a file lists it."""
        return {REAL: "real", BALANCED: "balanced"}.get(self.mode, self.shares)


def open_source(source: SourceName, experts: int) -> _native.Source:
    """A path object is always a file, even one that is named `uniform`."""
    name = source if isinstance(source, str) else str(Path(source).absolute())
    if not _native.is_source_name(name.strip().lower()) and (counts := counts_in(Path(name), experts)) is not None:
        return _native.Source.of_json(name, file_text(counts.tolist()), experts)
    return _native.Source.read(name, experts)


def loads_of(source: _native.Source, layers: int, routed: Sequence[int] = ()) -> list[Load]:
    """`layers` counts dense ones too. `routed` has the rising numbers of those with a router, if they are known."""
    return [Load(*layer) for layer in source.of_layers(layers, routed)]


def file_text(entries: Sequence[str | Sequence[float]]) -> str:
    """A source with these layers, one to a line."""
    lines = ",\n".join(f"  {json.dumps(entry)}" for entry in entries)
    return f'{{"version": {FILE_VERSION}, "layers": [\n{lines}\n]}}\n'
