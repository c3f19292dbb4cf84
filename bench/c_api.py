"""The part of moegen/c_api.h that the benchmark calls."""

import ctypes
import json
from collections.abc import Mapping
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Literal

# As in the names of the C functions.
Kind = Literal["router", "gate", "sorter", "activation"]


class Indices(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("element_bytes", c_int64))


class SortOutputs(ctypes.Structure):
    _fields_ = (
        ("block_size", c_int64),
        ("sorted_length", c_int64),
        ("sorted_ids", c_void_p),
        ("expert_ids", c_void_p),
        ("num_tokens_post_pad", c_void_p),
        ("counts", c_void_p),
        ("offsets", c_void_p),
        ("gather", c_void_p),
        ("scatter", c_void_p),
        ("sorted_weights", c_void_p),
        ("routed_rows", c_void_p),
    )


class RouteArgs(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("rows", c_int64),
        ("logits", c_void_p),
        ("row_stride", c_int64),
        ("weights", c_void_p),
        ("ids", c_void_p),
        ("scale", c_void_p),
        ("workspace", c_void_p),
        ("workspace_bytes", c_size_t),
        ("bias", c_void_p),
        ("bias_vl", c_void_p),
        ("token_ids", Indices),
        ("image_token_lo", c_int64),
        ("valid_rows", c_void_p),
        ("is_padding", c_void_p),
        ("image_mask", c_void_p),
        ("logit_bias", c_void_p),
        ("expert_scale", c_void_p),
        ("table", Indices),
        ("table_rows", c_int64),
        ("given_ids", Indices),
        ("distribution", c_void_p),
        ("seed", c_void_p),
        ("sample_mode", c_void_p),
        ("expert_map", Indices),
        ("replica_map", Indices),
        ("replica_width", c_int64),
        ("replica_count", Indices),
        ("load", c_void_p),
        ("load_size", c_int64),
        ("record_load", c_void_p),
        ("shared_weight", c_void_p),
        ("packed", c_void_p),
        ("logical_ids", c_void_p),
        ("dense_weights", c_void_p),
        ("dense_logits", c_void_p),
        ("hidden", c_void_p),
        ("hidden_stride", c_int64),
        ("gate_weights", c_void_p),
        ("gate_logits", c_void_p),
        ("sort", SortOutputs),
        ("distribution_size", c_int64),
    )


class GateArgs(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("rows", c_int64),
        ("hidden", c_void_p),
        ("hidden_stride", c_int64),
        ("gate_weights", c_void_p),
        ("gate_logits", c_void_p),
        ("workspace", c_void_p),
        ("workspace_bytes", c_size_t),
    )


class SortArgs(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("rows", c_int64),
        ("ids", c_void_p),
        ("weights", c_void_p),
        ("expert_map", Indices),
        ("workspace", c_void_p),
        ("workspace_bytes", c_size_t),
        ("sort", SortOutputs),
    )


class ActivationArgs(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("rows", c_int64),
        ("input", c_void_p),
        ("input_stride", c_int64),
        ("output", c_void_p),
        ("output_stride", c_int64),
        ("valid_rows", c_void_p),
        ("limit", c_void_p),
        ("alpha", c_void_p),
        ("beta", c_void_p),
        ("gate_cap", c_void_p),
        ("up_cap", c_void_p),
    )


class MoegenError(Exception):
    pass


class Library:
    def __init__(self, path: Path) -> None:
        self._c = ctypes.CDLL(str(path.resolve()))
        self._c.moegen_version.restype = c_char_p
        self._c.moegen_last_error.restype = c_char_p
        self._c.moegen_spec_destroy.restype = None

    def version(self) -> str:
        return str(self._c.moegen_version().decode())

    def prepare(self, fields: Mapping[str, object], device: int, kind: Kind = "router") -> c_void_p:
        """Returns a handle, which lives as long as the process."""
        spec, handle = c_void_p(), c_void_p()
        self._call("spec_from_json", json.dumps(fields).encode(), byref(spec))
        try:
            self._call(f"{kind}_prepare", spec, c_int(device), None, byref(handle))
        finally:
            self._c.moegen_spec_destroy(spec)
        return handle

    def workspace_bytes(self, handle: c_void_p, rows: int, kind: Kind = "router") -> int:
        size = c_size_t()
        self._call(f"{kind}_workspace_bytes", handle, c_int64(rows), byref(size))
        return size.value

    def sorted_length(self, experts: int, slots: int, block_size: int) -> int:
        length = c_int64()
        self._call("sorted_length", c_int(experts), c_int64(slots), c_int64(block_size), byref(length))
        return length.value

    def launch(self, handle: c_void_p, args: ctypes.Structure, stream: int, kind: Kind = "router") -> None:
        self._call(f"{kind}_launch", handle, byref(args), c_void_p(stream))

    def _call(self, name: str, *arguments: object) -> None:
        if getattr(self._c, f"moegen_{name}")(*arguments) != 0:
            raise MoegenError(self._c.moegen_last_error().decode(errors="replace"))
