"""A ragged sort's outputs, as the objects that triton_kernels' `matmul_ogs` takes."""

from importlib import import_module
from typing import Any

from moegen._errors import Error, InputError
from moegen._kernel import Outputs

# Those of the block tables' lines.
_BLOCK_SIZES = (16, 32, 64, 128)


def triton_kernels_routing(routes: Outputs) -> tuple[Any, Any, Any]:
    """What `triton_kernels.routing.routing` gives: a RoutingData, a GatherIndx and a ScatterIndx. Nothing is copied.

    `routes` come from a router or a sort with `sort="ragged"`, `sort_positions` and `sort_block_tables`.
    """
    if not hasattr(routes, "positions") or not hasattr(routes, "block_map"):
        raise InputError("triton_kernels needs the outputs of a ragged sort with sort_positions and sort_block_tables")
    try:
        routing = import_module("triton_kernels.routing")
    except ImportError as error:
        raise Error(f"these objects are those of triton_kernels 3.5, which cannot be imported: {error}") from error
    offsets, maps = (dict(zip(_BLOCK_SIZES, table, strict=True)) for table in (routes.block_offsets, routes.block_map))
    blocks = routing.ExptData(routes.counts, routes.offsets, offsets, maps)
    positions = routes.positions.view(-1)
    return (
        routing.RoutingData(
            routes.sorted_weights, routes.counts, len(routes.counts), routes.positions.shape[1], blocks
        ),
        routing.GatherIndx(src_indx=routes.scatter, dst_indx=positions),
        routing.ScatterIndx(src_indx=positions, dst_indx=routes.scatter),
    )
