"""Matrix products by the fastest library that the device has."""

from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from mmnmt.runtime.private_operators import onednn_linear, works


def has_onednn(tensor: Tensor) -> bool:
    is_enabled = bool(torch.backends.mkldnn.enabled) or torch.compiler.is_compiling()  # tracing turns it off
    return tensor.is_cpu and is_enabled and works(onednn_linear)


def prefers_onednn(tensor: Tensor) -> bool:
    """With AVX-512 it is over twice as fast as MKL on AMD. With AVX2 only a packed weight gains by it."""
    return has_onednn(tensor) and not _has_only_avx2()


@cache
def _has_only_avx2() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX2"


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether bfloat16 products run in hardware. Emulated, they are many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return (
        device.type == "cpu"
        and torch.backends.mkldnn.is_available()
        and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    )


def product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`rows @ weight.T + bias`, with no gradient."""
    suits = rows.dtype == torch.float32 or (rows.dtype == torch.bfloat16 and rows.is_contiguous())
    if suits and prefers_onednn(rows) and (rows.dtype == torch.float32 or has_bfloat16(rows.device)):
        return onednn_linear(rows, weight, bias)
    return functional.linear(rows, weight, bias)


class FastProducts(TorchFunctionMode):
    """Inside it, another library's linear layers go through `product`."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is functional.linear and not kwargs:
            return product(*args)
        if function is torch.addmm and not kwargs and args[0].ndim == 1:  # GPT-2's weights are transposed
            return product(args[1], args[2].T, args[0])
        return function(*args, **kwargs or {})
