"""Linear layers for decoding: weights converted once to the precision and layout that the kernel reads."""

import math
import platform
from abc import ABC, abstractmethod
from functools import cache, cached_property
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from mmnmt.errors import UserError
from mmnmt.networks.contract import Network
from mmnmt.networks.transformer import TransformerNetwork
from mmnmt.runtime.layers import FastLstmNetwork
from mmnmt.runtime.linear import DeferredLinear
from mmnmt.runtime.private_operators import (
    int8_convolution,
    int8_filters,
    int8_linear,
    int8_product,
    int8_reordered,
    onednn_linear,
    onednn_reordered,
    works,
)
from mmnmt.runtime.products import has_bfloat16, has_onednn, prefers_onednn, product
from mmnmt.runtime.shortlist import ShortlistedLinear

Precision = Literal["float32", "bfloat16", "int8"]

_NARROW = 2**17  # weights
_SOURCE_SIDE = "source_layers", "to_memory", "to_keys", "to_values"  # layers that run once a batch


def has_int8(device: torch.device) -> bool:
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return device.type == "cpu" and is_x86


def fastest_precision(device: torch.device) -> Precision:
    if has_int8(device) and works(int8_linear):
        return "int8"
    return "bfloat16" if has_bfloat16(device) else "float32"


def pack(
    network: Network,
    precision: Precision,
    keep_output_rows: bool,
    device: torch.device,
    compiled: bool = False,
) -> None:
    """Replace every `nn.Linear`. The network can then no longer be trained, moved or saved.

    A shortlist needs `keep_output_rows`, since rows cannot be picked out of a packed matrix.
    """
    if precision == "int8" and not has_int8(device):
        remedy = "" if device.type == "cpu" else ", or --device cpu"
        raise UserError(f"int8 runs on x86 processors only: use --precision bfloat16 or float32{remedy}")
    if precision == "int8" and type(network) is TransformerNetwork:
        _equalize_output(network)
    bounds = network.input_bounds() if precision == "int8" and isinstance(network, FastLstmNetwork) else {}
    for name, layer in list(network.named_modules()):
        if isinstance(layer, DeferredLinear):
            packed = _converted(layer, precision, bounds.get(layer), compiled)
            # A packed matrix is read twice as fast, but each call costs 20 µs and each new shape a kernel.
            gains_little = layer.weight.numel() < 2**19 or name.startswith(_SOURCE_SIDE)
            keep_rows = keep_output_rows and layer is network.output
            if isinstance(packed, FloatLinear):
                packed.pack(keep_rows, reorder=prefers_onednn(layer.weight) or not gains_little)
            elif compiled and gains_little and _has_int8_product() and layer is not network.output:
                packed.store_by_input()
            else:
                packed.pack(keep_rows)
            network.set_submodule(name, packed)


def _converted(
    layer: nn.Linear, precision: Precision, input_bound: float | None, compiled: bool
) -> "FloatLinear | Int8Linear":
    weight = layer.weight
    bias = weight.new_zeros(len(weight)) if layer.bias is None else layer.bias.clone()
    if precision == "int8":
        # Measuring a narrow layer's inputs costs more than int8 saves, unless a compiler fuses that away.
        if input_bound or weight.numel() >= _NARROW or (compiled and _has_int8_product()):
            return Int8Linear.quantize(weight, bias, input_bound)
        precision = "bfloat16" if has_bfloat16(weight.device) else "float32"
    return FloatLinear(weight.to(getattr(torch, precision)), bias.to(getattr(torch, precision)))


def _equalize_output(network: Any) -> None:
    """Move each channel's scale from the output layer into the norm before it. No softmax changes.

    A few of T5's channels are a hundred times the rest, and would take all of int8's range. They add nearly
    the same to every logit, so their spread over the vocabulary is small, and scaling by it evens them out.
    """
    norm = network.target_norm if network.settings.norm_first else network.target_layers[-1].feed_forward.norm
    spreads, means = torch.std_mean(network.output.weight, dim=0)
    spreads.clamp_(min=1e-12)
    network.output.weight = nn.Parameter((network.output.weight - means).div_(spreads), requires_grad=False)
    for weight in norm.parameters():
        weight.mul_(spreads)


class PackedLinear(nn.Module, ABC):
    """Takes and gives float32, whatever it computes in."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.rows: Tensor | None = weight.detach()
        self.packed: Tensor | None = None
        self.bias = bias.detach()

    def pack(self, keep_rows: bool, reorder: bool = True) -> None:
        assert self.rows is not None
        self.packed = self._reordered(self.rows) if reorder else None
        self.rows = self.rows.clone() if keep_rows or self.packed is None else None

    @property
    def uses_onednn(self) -> bool:
        return self.packed is not None or prefers_onednn(self.bias)

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs if inputs.ndim == 2 else inputs.flatten(0, -2)
        count = len(rows)
        if self.uses_onednn and not torch.compiler.is_compiling() and (spare := spare_rows(count)):
            outputs = self._apply_to(functional.pad(rows, (0, 0, 0, spare)))[:count]
        else:
            outputs = self._apply_to(rows)
        return outputs if inputs.ndim == 2 else outputs.unflatten(0, inputs.shape[:-1])

    def shortlisted(self, outputs: Tensor, bans: Tensor) -> nn.Module:
        """A layer with only these logits. `bans` is added to the last ones, which not every sentence has.

        The first stands for all that are not common to the sentences. Without it a softmax would hand their
        probability to the others, and so favour longer sentences. Their mean logit plus the logarithm of
        their number is a lower bound on their share.
        """
        common = outputs[1 : len(outputs) - bans.shape[1]]
        left_out, bias = self.bias.shape[-1] - len(common), self.bias.float()  # stacked members: (M, V)
        first_row = (self._sum_of_all_rows - self._sum_of_rows(common)) / left_out
        first_bias = (bias.sum(-1) - bias.index_select(-1, common).sum(-1)) / left_out + math.log(left_out)
        return ShortlistedLinear(self._picked(outputs, first_row, first_bias), bans)

    @cached_property
    def _sum_of_all_rows(self) -> Tensor:
        return self._sum_of_rows(torch.arange(self.bias.shape[-1], device=self.bias.device))

    @abstractmethod
    def _sum_of_rows(self, outputs: Tensor) -> Tensor: ...

    @abstractmethod
    def _picked(self, outputs: Tensor, first_row: Tensor, first_bias: Tensor) -> "PackedLinear": ...

    @abstractmethod
    def _reordered(self, weight: Tensor) -> Tensor | None: ...

    @abstractmethod
    def _apply_to(self, rows: Tensor) -> Tensor: ...


def spare_rows(count: int) -> int:
    """oneDNN compiles a kernel for each new shape, at a millisecond or two, so row counts are rounded up."""
    return -count % (2 if count <= 10 else max(8, 1 << (count.bit_length() - 4))) if count > 1 else 0


class FloatLinear(PackedLinear):
    def _sum_of_rows(self, outputs: Tensor) -> Tensor:
        assert self.rows is not None
        return self.rows.index_select(-2, outputs).sum(dim=-2, dtype=torch.float32)

    def _picked(self, outputs: Tensor, first_row: Tensor, first_bias: Tensor) -> "FloatLinear":
        assert self.rows is not None
        rows, bias = self.rows.index_select(-2, outputs), self.bias.index_select(-1, outputs)
        rows[..., 0, :], bias[..., 0] = first_row, first_bias
        return type(self)(rows, bias)

    def _reordered(self, weight: Tensor) -> Tensor | None:
        is_native = weight.dtype == torch.float32 or has_bfloat16(weight.device)
        return (
            onednn_reordered(weight) if is_native and has_onednn(weight) and works(onednn_reordered) else None
        )

    def _apply_to(self, rows: Tensor) -> Tensor:
        rows = rows.to(self.bias.dtype).contiguous()
        if self.packed is not None:
            return onednn_linear(rows, self.packed, self.bias).float()
        assert self.rows is not None
        return product(rows, self.rows, self.bias).float()


class Int8Linear(PackedLinear):
    """Weights have a scale for each row. Inputs have a fixed scale or their own, and never their batch's."""

    def __init__(
        self, weight: Tensor, bias: Tensor, scales: Tensor, input_bound: float | Tensor | None
    ) -> None:
        super().__init__(weight, bias)
        self.scales = scales
        self.input_bound = None if input_bound is None else torch.as_tensor(input_bound)
        self.zero_points = torch.zeros(len(scales), dtype=torch.int32)
        self.levels = _input_levels()
        # The half makes truncation round. torch vectorises `addcmul` only if this is a whole row.
        self.offset = torch.full(weight.shape[1:], self.levels + 1.5)
        # Inputs are shifted to be unsigned, and this takes the shift out again.
        self.unshift = -(self.levels + 1) * weight.sum(dim=1, dtype=torch.int32) * scales
        if input_bound:
            self.unshift += bias

    @classmethod
    def quantize(cls, weight: Tensor, bias: Tensor, input_bound: float | Tensor | None) -> "Int8Linear":
        steps = weight.abs().amax(dim=1).clamp(min=1e-12) / 127
        levels = (weight / steps[:, None]).round_().to(torch.int8)
        return cls(levels, bias, steps * (input_bound or 1) / _input_levels(), input_bound)

    def _sum_of_rows(self, outputs: Tensor) -> Tensor:
        assert self.rows is not None
        steps = self.scales.index_select(0, outputs) * (self.levels / (self.input_bound or 1))
        return steps @ self.rows.index_select(0, outputs).float()

    def _picked(self, outputs: Tensor, first_row: Tensor, first_bias: Tensor) -> "Int8Linear":
        layer = self.quantize(first_row[None], first_bias[None], self.input_bound)
        for name in "rows", "bias", "scales", "zero_points", "unshift":
            picked = getattr(self, name).index_select(0, outputs)
            picked[:1] = getattr(layer, name)
            setattr(layer, name, picked)
        if not _has_int8_product():  # else packing would cost more than it saves over one batch
            layer.pack(keep_rows=False)
        return layer

    def store_by_input(self) -> None:
        """The faster layout for a matrix that is not packed."""
        assert self.rows is not None
        self.columns = self.rows.T.contiguous()
        self.rows = None

    def _reordered(self, weight: Tensor) -> Tensor | None:
        if _convolves():
            return int8_filters(weight)
        return int8_reordered(weight) if works(int8_linear) else None

    def _apply_to(self, rows: Tensor) -> Tensor:
        if self.input_bound is not None:
            return self._multiply(torch.addcmul(self.offset, rows, self.levels / self.input_bound))
        bounds = rows.abs().amax(dim=1, keepdim=True).clamp_(min=1e-12)
        products = self._multiply(torch.addcmul(self.offset, rows, self.levels / bounds))
        return torch.addcmul(self.bias, products, bounds, out=products)

    def _multiply(self, shifted: Tensor) -> Tensor:
        # torch vectorises the cast by way of int16, and its compiler only the direct one.
        rows = (shifted if torch.compiler.is_compiling() else shifted.to(torch.int16)).to(torch.uint8)
        if self.packed is not None:
            multiply = int8_convolution if self.packed.ndim == 4 else int8_linear
            return multiply(rows, self.packed, self.scales, self.zero_points, self.unshift)
        weight = self.columns.T if self.rows is None else self.rows
        if _has_int8_product():
            sums = int8_product(rows, weight)
            # In place, since fresh memory costs more than this.
            sums = sums.float() if torch.compiler.is_compiling() else sums.view(torch.float32).copy_(sums)
        else:
            sums = product(rows.float(), weight.float())
        return torch.addcmul(self.unshift, sums, self.scales, out=sums)


def _has_int8_product() -> bool:
    return _has_vnni() and works(int8_product)  # without VNNI it is far slower than float32


def _convolves() -> bool:
    """Without VNNI, oneDNN's linear layer packs its weights anew in each call. Its convolution does not."""
    return not _has_vnni() and works(int8_convolution)


@cache
def _has_vnni() -> bool:
    return (
        bool(torch.cpu.get_capabilities().get("avx512_vnni"))
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
    )


def _input_levels() -> int:
    """Without VNNI, sums of two products saturate at 16 bits unless inputs keep to 7."""
    return 127 if _has_vnni() else 63
