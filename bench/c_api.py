"""The part of moegen/c_api.h that the benchmark calls."""

import ctypes
import json
from collections.abc import Mapping
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path


class Indices(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("element_bytes", c_int64))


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
    )


class MoegenError(Exception):
    pass


class Library:
    def __init__(self, path: Path) -> None:
        self._c = ctypes.CDLL(str(path.resolve()))
        self._c.moegen_version.restype = c_char_p
        self._c.moegen_last_error.restype = c_char_p
        self._c.moegen_spec_from_json.argtypes = (c_char_p, POINTER(c_void_p))
        self._c.moegen_spec_destroy.argtypes = (c_void_p,)
        self._c.moegen_router_prepare.argtypes = (c_void_p, c_int, c_void_p, POINTER(c_void_p))
        self._c.moegen_router_workspace_bytes.argtypes = (c_void_p, c_int64, POINTER(c_size_t))
        self._c.moegen_router_launch.argtypes = (c_void_p, POINTER(RouteArgs), c_void_p)

    def version(self) -> str:
        return str(self._c.moegen_version().decode())

    def prepare(self, fields: Mapping[str, object], device: int) -> c_void_p:
        """Returns a router, which lives as long as the process."""
        spec, router = c_void_p(), c_void_p()
        self._check(self._c.moegen_spec_from_json(json.dumps(fields).encode(), byref(spec)))
        try:
            self._check(self._c.moegen_router_prepare(spec, device, None, byref(router)))
        finally:
            self._c.moegen_spec_destroy(spec)
        return router

    def workspace_bytes(self, router: c_void_p, rows: int) -> int:
        size = c_size_t()
        self._check(self._c.moegen_router_workspace_bytes(router, rows, byref(size)))
        return size.value

    def launch(self, router: c_void_p, args: RouteArgs, stream: int) -> None:
        self._check(self._c.moegen_router_launch(router, byref(args), stream))

    def _check(self, status: int) -> None:
        if status != 0:
            raise MoegenError(self._c.moegen_last_error().decode(errors="replace"))
