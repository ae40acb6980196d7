"""A linear layer whose weight gradient is one large product, however often a time loop calls it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from mmnmt.runtime.products import product

_Tape = list[tuple[Tensor, Tensor]]  # each call's inputs and output gradients


class DeferredLinear(nn.Linear):
    taped: Callable[[Tensor], Tensor] | None = None

    def forward(self, rows: Tensor) -> Tensor:
        if self.taped:
            return self.taped(rows)
        return super().forward(rows) if torch.is_grad_enabled() else product(rows, self.weight, self.bias)

    def start_tape(self) -> None:
        device = self.weight.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else self.weight.dtype
        weight, bias = self.weight.to(dtype), None if self.bias is None else self.bias.to(dtype)
        tape: _Tape = []
        link = _WeightGradient.apply(weight, bias, tape)
        self.taped = lambda rows: _Call.apply(rows.to(dtype), link, weight.detach(), bias, tape)


@contextmanager
def deferring_weight_gradients(network: nn.Module) -> Iterator[None]:
    """Around one forward pass."""
    layers = [layer for layer in network.modules() if isinstance(layer, DeferredLinear)]
    try:
        for layer in layers:
            layer.start_tape()
        yield
    finally:
        for layer in layers:
            layer.taped = None


class _Call(torch.autograd.Function):
    """One call. Going backward, it leaves its share of the weight gradient on the tape."""

    @staticmethod
    def forward(
        ctx: Any, rows: Tensor, link: Tensor, weight: Tensor, bias: Tensor | None, tape: _Tape
    ) -> Tensor:
        ctx.save_for_backward(rows, weight)
        ctx.tape = tape
        return product(rows, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight = ctx.saved_tensors
        gradient = gradient.contiguous()
        ctx.tape.append((rows.flatten(0, -2), gradient.flatten(0, -2)))
        return product(gradient, weight.T), None, None, None, None


class _WeightGradient(torch.autograd.Function):
    """Every call depends on this node's empty output, so autograd comes here after all of them."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, bias: Tensor | None, tape: _Tape) -> Tensor:
        ctx.tape = tape
        return weight.new_empty(0)

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor | None, ...]:
        rows, gradients = (
            torch.cat(parts) if len(parts) > 1 else parts[0] for parts in zip(*ctx.tape, strict=True)
        )
        ctx.tape.clear()
        # oneDNN's float32 product copies a transposed first operand, so the narrower one goes first.
        is_wide = (
            rows.dtype == torch.float32
            and gradients.shape[1] > 2 * rows.shape[1]
            and len(rows) > rows.shape[1]
        )
        weight = product(rows.T, gradients.T).T if is_wide else product(gradients.T, rows.T)
        return weight, gradients.sum(0) if ctx.needs_input_grad[1] else None, None
