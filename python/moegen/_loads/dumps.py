"""The engines' dumps that need torch or NumPy. None of them is allowed to run code."""

import base64
import io
import json
import math
import pickle
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from moegen._errors import InputError
from moegen._text import counted

MOST_BYTES = 1 << 30
MOST_TEXT_BYTES = 64 << 20
MOST_LAYERS = 4096
MOST_TOP_K = 64
_ZIP, _NPY, _PICKLE = b"PK\x03\x04", b"\x93NUMPY", b"\x80\x02"
_COUNTS, _IDS = "logical_count", "routed_experts"
_AT_ONCE = 1 << 22
# Longer JSON, as of SGLang's counts for each step, can have more values than the library reads.
_SURELY_WITHIN_JSON_LIMIT = 1 << 22


def counts_in(path: Path, experts: int) -> torch.Tensor | None:
    """Each layer's count for each expert, or None for a file that the library reads for itself."""
    try:
        arrays = _arrays_in(path)
        return None if arrays is None else _total([_counts_of(key, array, experts) for key, array in arrays])
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _arrays_in(path: Path) -> list[tuple[str | None, torch.Tensor]] | None:
    """Each comes with the key that says what it is, if it has one."""
    try:
        if not path.is_file():
            return None
        size = path.stat().st_size
        with path.open("rb") as file:
            start = file.read(len(_NPY))
        if not start.startswith((_ZIP, _NPY, _PICKLE)):
            if path.suffix.lower() in (".pt", ".npy", ".npz"):
                raise InputError(f"it does not start as a {path.suffix} file does")
            return _of_json(path.read_bytes()) if size <= MOST_TEXT_BYTES else None
    except OSError:
        return None
    _check_size(size)
    try:
        return _of_binary(path, start)
    except InputError:
        raise
    except pickle.UnpicklingError as error:
        raise InputError("it is a pickle of more than tensors and plain values, and could run code") from error
    except Exception as error:  # the libraries have many ways to say that a file is damaged
        raise InputError("it cannot be read: " + str(error).strip().partition("\n")[0]) from error


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(f"it holds {size} bytes, which is more than the limit of {MOST_BYTES}")


def _of_binary(path: Path, start: bytes) -> list[tuple[str | None, torch.Tensor]]:
    if start.startswith(_NPY):
        return [(None, _of_npy(path))]
    if start.startswith(_PICKLE):
        raise InputError("it is a bare pickle, as torch wrote before 1.6, and could run code; use today's torch.save")
    with zipfile.ZipFile(path) as archive:
        _check_size(sum(entry.file_size for entry in archive.infolist()))
        names = archive.namelist()
        if names and all(name.endswith(".npy") for name in names):
            known = [name for name in names if Path(name).stem in (_COUNTS, _IDS)]
            return [(Path(name).stem if known else None, _of_npy(archive.read(name))) for name in known or names]
    if not any(name.endswith("data.pkl") for name in names):
        raise InputError("it is a zip archive, such as a workbook, and neither torch's nor NumPy's")
    saved = torch.load(path, map_location="cpu", weights_only=True)
    if isinstance(saved, torch.Tensor):
        return [(None, saved)]
    keys = list(saved) if isinstance(saved, dict) else []
    if "records" in keys:
        raise InputError("it is SGLang's record of each pass or token; set --expert-distribution-recorder-mode stat")
    if not (found := [key for key in keys if key in (_COUNTS, _IDS)]):
        raise InputError(f"it holds neither a tensor, nor a dict with {_COUNTS} or {_IDS}")
    return [(found[0], torch.as_tensor(saved[found[0]]))]


def _of_npy(stored: Path | bytes) -> torch.Tensor:
    import numpy as np  # It is optional.

    # Mapped, so that a header that claims more than the file has costs nothing.
    if isinstance(stored, Path):
        array = np.load(stored, mmap_mode="r", allow_pickle=False)
    else:
        array = np.load(io.BytesIO(stored), allow_pickle=False)
    if array.dtype.kind not in "iuf":
        raise InputError(f"its array has the dtype {array.dtype}, and must hold plain numbers")
    return torch.from_numpy(np.array(array, dtype=array.dtype.newbyteorder("="), order="C"))


def _of_json(stored: bytes) -> list[tuple[str | None, torch.Tensor]] | None:
    """One JSON document, or several in a row, with the arrays anywhere in them."""
    try:
        text = stored.decode(json.detect_encoding(stored)).strip()
    except UnicodeError:
        return None
    keys = (_IDS, _COUNTS) if len(text) > _SURELY_WITHIN_JSON_LIMIT else (_IDS,)
    key = next((key for key in keys if f'"{key}"' in text), None)
    if key is None or not text.startswith(("{", "[", "/", "`")):
        return None
    try:
        arrays = [_of_field(field) for document in _documents(text) for field in _fields_in(document, key)]
    except InputError:
        raise
    except (ValueError, TypeError, RuntimeError, EOFError, MemoryError) as error:
        raise InputError(f"its {key} cannot be read: {error}") from error
    if not arrays:
        raise InputError(f"every {key} in it is null; start vLLM with --enable-return-routed-experts")
    return [(key, array) for array in arrays]


def _documents(text: str) -> Iterator[object]:
    decoder, end = json.JSONDecoder(), 0
    while end < len(text):
        if text[end].isspace():
            end += 1
        else:
            document, end = decoder.raw_decode(text, end)
            yield document


def _fields_in(value: object, key: str) -> Iterator[Any]:
    if isinstance(value, dict):
        if value.get(key):
            yield value[key]
        value = [child for name, child in value.items() if name != key]
    for child in value if isinstance(value, list) else ():
        yield from _fields_in(child, key)


def _of_field(field: Any) -> torch.Tensor:
    if not isinstance(field, str):
        return torch.tensor(field, device="cpu")
    if not (stored := base64.b64decode(field, validate=True)).startswith(_NPY):
        raise InputError(
            f"its {_IDS} has no shape, as in SGLang's responses; save it as [tokens, layers, top_k] in .npy"
        )
    return _of_npy(stored)


def _counts_of(key: str | None, array: torch.Tensor, experts: int) -> torch.Tensor:
    shape = list(array.shape)
    if array.layout is not torch.strided or array.is_complex() or array.is_quantized or array.dtype is torch.bool:
        raise InputError(f"its tensor must be a dense one of plain numbers, and is {array.layout} of {array.dtype}")
    _check_size(math.prod(max(size, 1) for size in shape) * array.element_size())  # a view can repeat a small storage
    if len(shape) > 1 and shape[-2] > MOST_LAYERS:
        raise InputError(f"{shape[-2]} layers are more than the limit of {MOST_LAYERS}")
    could_be_ids = len(shape) == 3 and not array.is_floating_point() and 0 < shape[2] <= min(experts, MOST_TOP_K)
    could_be_counts = 1 <= len(shape) <= 3 and shape[-1] == experts
    if could_be_counts and key != _IDS:
        return _sum_steps(array)
    if could_be_ids and key != _COUNTS:
        return _count_ids(array, experts)
    forms = {
        _COUNTS: f"counts as [layers, {experts}] or [steps, layers, {experts}]",
        _IDS: "ids as [tokens, layers, top_k]",
    }
    wanted = " or ".join(form for name, form in forms.items() if key in (name, None))
    raise InputError(f"its array is {shape} of {str(array.dtype).removeprefix('torch.')}, and must be {wanted}")


def _sum_steps(counts: torch.Tensor) -> torch.Tensor:
    steps = counts.detach()[(None,) * (3 - counts.dim())]
    total = torch.zeros(steps.shape[1:], dtype=torch.float64, device="cpu")
    for some in steps.split(max(_AT_ONCE // max(total.numel(), 1), 1)):
        wide = some.double()
        if len(wrong := (~wide.isfinite() | (wide < 0)).nonzero()):
            step, layer, expert = wrong[0].tolist()
            value = float(wide[step, layer, expert])
            raise InputError(f"layer {layer}: expert {expert} must be a finite number, 0 or more, not {value}")
        total += wide.sum(0)
    return total


def _count_ids(ids: torch.Tensor, experts: int) -> torch.Tensor:
    _, layers, top_k = ids.shape
    total = torch.zeros(layers, experts, dtype=torch.float64, device="cpu")
    firsts = experts * torch.arange(layers, device="cpu")[:, None]
    for some in ids.split(max(_AT_ONCE // max(layers * top_k, 1), 1)):
        wide = some.long()
        if len(wrong := wide[(wide < -1) | (wide >= experts)]):
            raise InputError(f"it has the id {int(wrong[0])}, and the router has {counted(experts, 'expert')}")
        # vLLM leaves zeros where it routed nothing, as in a dense layer. A real row has no expert twice.
        is_routed = wide.any(2, keepdim=True) if top_k > 1 else True
        total += (wide + firsts)[is_routed & (wide >= 0)].bincount(minlength=total.numel()).view_as(total)
    # With one id a row, only a whole layer of zeros shows that.
    return total * total[:, 1:].any(1, keepdim=True) if experts > 1 else total


def _total(parts: list[torch.Tensor]) -> torch.Tensor:
    if len(sizes := sorted({len(part) for part in parts})) > 1:
        raise InputError(f"one of its arrays has {counted(sizes[0], 'layer')}, and another {sizes[-1]}")
    return sum(parts[1:], parts[0])
