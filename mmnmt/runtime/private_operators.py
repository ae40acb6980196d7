"""torch's private operators that mmnmt uses. Each is tried once, and has a public way round if it fails."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor


def onednn_linear(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")


def onednn_reordered(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight, 64)


def int8_reordered(weight: Tensor) -> Tensor:
    return torch.ops.onednn.qlinear_prepack(weight, [64, weight.shape[1]])


def int8_linear(rows: Tensor, reordered: Tensor, scales: Tensor, zero_points: Tensor, bias: Tensor) -> Tensor:
    """uint8 rows and int8 weights to float32."""
    weights = reordered, scales, zero_points, bias
    return torch.ops.onednn.qlinear_pointwise(rows, 1.0, 0, *weights, 1.0, 0, torch.float32, "none", [], "")


def int8_product(rows: Tensor, weight: Tensor) -> Tensor:
    """uint8 rows and int8 weights that need no reordering, to int32."""
    return torch._int_mm(rows, weight.T)


_TRIALS: dict[Callable[..., Tensor], Callable[[Tensor, Tensor], Tensor]] = {
    onednn_linear: lambda rows, weight: onednn_linear(rows.float(), weight.float(), None),
    onednn_reordered: lambda rows, weight: onednn_linear(
        rows.float(), onednn_reordered(weight.float()), None
    ),
    int8_linear: lambda rows, weight: int8_linear(
        rows, int8_reordered(weight), torch.ones(8), torch.zeros(8, dtype=torch.int64), torch.zeros(8)
    ),
    int8_product: int8_product,
}


@cache
def works(operator: Callable[..., Tensor]) -> bool:
    """Whether this torch has it, with the arguments and the meaning that mmnmt expects."""
    rows, weight = torch.arange(128).view(8, 16), torch.arange(-64, 64).view(8, 16)
    try:
        with torch.autocast("cpu", enabled=False):
            found = _TRIALS[operator](rows.to(torch.uint8), weight.to(torch.int8))
    except (AttributeError, RuntimeError, TypeError):
        return False
    return torch.equal(found.long(), rows @ weight.T)
