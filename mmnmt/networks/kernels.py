"""Stand-ins for torch operations that are slow on some CPUs. Other devices get torch's own."""

import math
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional


def has_onednn(tensor: Tensor) -> bool:
    return tensor.is_cpu and torch.backends.mkldnn.is_available() and bool(torch.backends.mkldnn.enabled)


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether bfloat16 products run in hardware. Emulated, they are many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return (
        device.type == "cpu"
        and torch.backends.mkldnn.is_available()
        and torch.cpu._is_avx512_bf16_supported()
    )


def product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`rows @ weight.T + bias`, with no gradient. On AMD processors oneDNN is over twice as fast as MKL."""
    suits = rows.dtype == torch.float32 or (rows.dtype == torch.bfloat16 and rows.is_contiguous())
    if suits and has_onednn(rows) and (rows.dtype == torch.float32 or has_bfloat16(rows.device)):
        return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return functional.linear(rows, weight, bias)


def tanh(values: Tensor) -> Tensor:
    if not values.is_cpu or values.dtype != torch.float32:
        return values.tanh()
    # 2 sigmoid(2x) - 1: torch vectorises sigmoid itself, but leaves tanh to MKL.
    return torch.add(_MINUS_ONE, (values + values).sigmoid_(), alpha=2)


_MINUS_ONE = torch.tensor(-1.0)


def attention(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
    """Scaled dot-product attention on (N, A, T, D) tensors, with a mask that is added to the scores."""
    if not queries.is_cpu:
        return functional.scaled_dot_product_attention(queries, keys, values, mask)
    # torch's fused kernel is made for long sequences, and its bfloat16 form is seven times slower here.
    with torch.autocast("cpu", enabled=False):
        queries, keys, values = queries.float() * queries.shape[3] ** -0.5, keys.float(), values.float()
        if queries.shape[2] == 1 and mask is None:  # thousands of tiny products cost more than plain sums
            queries, keys, values = (part.permute(2, 0, 1, 3) for part in (queries, keys, values))
            weights = (keys * queries).sum(dim=3).softmax(dim=0)  # (T, N, A)
            return (values * weights[..., None]).sum(dim=0)[:, :, None]
        scores = keys @ queries.mT  # keys first: softmax is slow along a short last axis
        return (scores if mask is None else scores + mask.mT).softmax(dim=2).mT @ values


def dropout(values: Tensor, rate: float, training: bool) -> Tensor:
    if not (training and rate and values.is_cpu):
        return functional.dropout(values, rate) if training and rate else values
    # Drawing is the cost, so each 64-bit draw decides four units.
    draws = torch.empty(math.ceil(values.numel() / 4), dtype=torch.int64).random_(-(2**63), None)
    units = draws.view(torch.int16)[: values.numel()].view(values.shape)
    keep = units.float().sub_(round(rate * 2**16) - 2**15 - 1).clamp_(0, 1)
    return values * keep.div_(1 - rate).to(values.dtype)
