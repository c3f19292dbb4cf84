"""What can be told about a tensor that an engine hands over."""

import torch


def is_settled(table: torch.Tensor | None) -> bool:
    """Whether a served model's tensor is one that no kernel in flight writes. Offloaders swap in plain tensors."""
    return table is None or isinstance(table, torch.nn.Parameter)


def has_plain_rows(matrix: torch.Tensor) -> bool:
    if matrix.dim() != 2:
        return False
    return bool(matrix.is_contiguous() or (matrix.stride(1) == 1 and matrix.stride(0) >= matrix.shape[1]))
