"""A linear layer whose weight gradient is one large product, however often a time loop calls it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from mmnmt.networks.kernels import product

Projection = Callable[[Tensor], Tensor]
_Tape = list[tuple[Tensor, Tensor]]  # each call's inputs and output gradients


class Linear(nn.Module):
    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(outputs, inputs))
        self.bias = nn.Parameter(torch.empty(outputs)) if bias else None

    def forward(self, rows: Tensor) -> Tensor:
        return self.unrolled()(rows)

    def unrolled(self) -> Projection:
        """The layer as a function to call at every step of one forward pass."""
        device = self.weight.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else self.weight.dtype
        weight, bias = self.weight.to(dtype), None if self.bias is None else self.bias.to(dtype)
        if not torch.is_grad_enabled():
            return lambda rows: product(rows.to(dtype), weight, bias)
        tape: _Tape = []
        link = _WeightGradient.apply(weight, bias, tape)
        return lambda rows: _Call.apply(rows.to(dtype), link, weight.detach(), bias, tape)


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
