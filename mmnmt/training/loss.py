"""Cross-entropy that turns the logits, training's largest tensor, into their own gradient in place."""

from typing import Any

import torch
from torch import Tensor

_CPU_CHUNK = 1 << 18  # logits that stay in cache through all the passes over them


def cross_entropy(logits: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
    """Summed over (N, V) logits and (N,) targets. The logits are overwritten."""
    return _CrossEntropy.apply(logits, targets[:, None], smoothing)


class _CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        ctx.gradient = logits = logits.data  # the linear layer that made them does not need them again
        rows = max(1, _CPU_CHUNK // logits.shape[1]) if logits.is_cpu else len(logits)
        parts = zip(logits.split(rows), targets.split(rows), strict=True)
        return torch.cat([_to_gradient(*part, smoothing) for part in parts]).sum()

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
        gradient, ctx.gradient = ctx.gradient, None
        return gradient.mul_(outer), None, None


def _to_gradient(logits: Tensor, targets: Tensor, smoothing: float) -> Tensor:
    """Gives each row's loss."""
    values = logits.float()
    expected = (1 - smoothing) * values.gather(1, targets)[:, 0]
    if smoothing:
        expected += smoothing * values.mean(dim=1)
    peaks = values.amax(dim=1)
    torch.softmax(values, dim=1, out=values)
    log_normalizers = peaks - values.amax(dim=1).log()  # the largest probability cannot underflow
    values.scatter_add_(1, targets, values.new_full(targets.shape, smoothing - 1))
    if smoothing:
        values.sub_(smoothing / values.shape[1])
    logits.copy_(values)
    return log_normalizers - expected
