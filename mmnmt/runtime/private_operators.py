"""torch's private and beta operators that mmnmt uses. Each is tried once, and has a way round if it fails."""

import warnings
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

_POINTWISE = [1, 1], [0, 0], [1, 1], 1  # a convolution's stride, padding, dilation and groups


def onednn_linear(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(rows, weight, bias, "none", [], "")


def onednn_reordered(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight, 64)


def int8_reordered(weight: Tensor) -> Tensor:
    return torch.ops.onednn.qlinear_prepack(weight, [64, weight.shape[1]])


def int8_linear(rows: Tensor, reordered: Tensor, scales: Tensor, zero_points: Tensor, bias: Tensor) -> Tensor:
    """uint8 rows and int8 weights to float32."""
    weights = reordered, scales, zero_points, bias
    linear = torch.ops.onednn.qlinear_pointwise.default
    return linear(rows, 1.0, 0, *weights, 1.0, 0, torch.float32, "none", [], "")


def int8_filters(weight: Tensor) -> Tensor:
    shape = [1, weight.shape[1], 1, 64]
    return torch.ops.onednn.qconv_prepack(
        weight[:, :, None, None], torch.ones(len(weight)), 1.0, 0, *_POINTWISE, shape
    )


def int8_convolution(
    rows: Tensor, filters: Tensor, scales: Tensor, zero_points: Tensor, bias: Tensor
) -> Tensor:
    """`int8_linear`, with each row as a pixel of an image."""
    image, weights = rows.contiguous()[None, None].permute(0, 3, 1, 2), (filters, scales, zero_points, bias)
    convolve = torch.ops.onednn.qconv_pointwise.default
    return convolve(image, 1.0, 0, *weights, *_POINTWISE, 1.0, 0, torch.float32, "none", [], "")[0, :, 0].T


def int8_product(rows: Tensor, weight: Tensor) -> Tensor:
    """uint8 rows and int8 weights that need no reordering, to int32."""
    return torch._int_mm(rows, weight.T)


def sampled_products(rows: Tensor, table: Tensor, starts: Tensor, columns: Tensor, scale: float) -> Tensor:
    """Some entries of `scale * rows @ table.T`: in row i, those in `columns[starts[i] : starts[i + 1]]`."""
    shape = len(rows), len(table)
    wanted = torch.sparse_csr_tensor(
        starts, columns, torch.zeros(len(columns)), shape, check_invariants=False
    )
    return torch.sparse.sampled_addmm(wanted, rows, table.T, alpha=scale, out=wanted).values()


_TRIALS: dict[Callable[..., Tensor], Callable[[Tensor, Tensor], Tensor]] = {
    onednn_linear: lambda rows, weight: onednn_linear(rows.float(), weight.float(), None),
    onednn_reordered: lambda rows, weight: onednn_linear(
        rows.float(), onednn_reordered(weight.float()), None
    ),
    int8_linear: lambda rows, weight: int8_linear(
        rows, int8_reordered(weight), torch.ones(8), torch.zeros(8, dtype=torch.int32), torch.zeros(8)
    ),
    int8_convolution: lambda rows, weight: int8_convolution(
        rows, int8_filters(weight), torch.ones(8), torch.zeros(8, dtype=torch.int32), torch.zeros(8)
    ),
    int8_product: int8_product,
    sampled_products: lambda rows, weight: sampled_products(
        rows.float(), weight.float(), torch.arange(0, 65, 8), torch.arange(8).repeat(8), 1
    ).view(8, 8),
}


@cache
def works(operator: Callable[..., Tensor]) -> bool:
    """Whether this torch has it, with the arguments and the meaning that mmnmt expects."""
    rows, weight = torch.arange(128).view(8, 16), torch.arange(-64, 64).view(8, 16)
    try:
        with (
            torch.autocast("cpu", enabled=False),
            warnings.catch_warnings(action="ignore"),
        ):  # it says beta once
            found = _TRIALS[operator](rows.to(torch.uint8), weight.to(torch.int8))
    except (AttributeError, RuntimeError, TypeError):
        return False
    return torch.equal(found.long(), rows @ weight.T)
