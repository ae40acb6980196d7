"""Muon for hidden matrices, with AdamW for the other weights, as one optimizer.

Jordan and others, Muon: An optimizer for hidden layers in neural networks (2024). torch's own Muon always
works in bfloat16, which many CPUs emulate, and would treat an LSTM's four gates as one matrix.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mmnmt.runtime.products import has_bfloat16

_MOMENTUM = 0.95
_NEWTON_SCHULZ_STEPS = 4


class Muon(torch.optim.AdamW):
    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        matrices: Sequence[tuple[nn.Parameter, int]],
        rate: float,
        adamw: dict[str, Any],
    ) -> None:
        """`matrices` pairs each Muon weight with the number of matrices stacked in it."""
        self._stacked = dict(matrices)
        others = [weight for weight in parameters if weight not in self._stacked]
        groups: list[dict[str, Any]] = [{"params": others}, {"params": list(self._stacked), "lr": rate}]
        super().__init__(groups, fused=True, **adamw)
        self._step_supports_amp_scaling = False  # Muon's gradients must arrive unscaled

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        group = self.param_groups[1]
        if weights := [weight for weight in group["params"] if weight.grad is not None]:
            self._update_matrices(weights, group["lr"], group["weight_decay"])
        super().step()
        return loss

    @torch.no_grad()
    def _update_matrices(self, weights: list[Any], rate: float, decay: float) -> None:
        gradients = [weight.grad for weight in weights]
        for weight in weights:
            weight.grad = None  # AdamW passes over weights without a gradient
            if not self.state[weight]:  # AdamW's loader wants a step
                self.state[weight].update(momentum=torch.zeros_like(weight), step=torch.zeros(()))
        momenta = [self.state[weight]["momentum"] for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        directions = torch._foreach_lerp(gradients, momenta, _MOMENTUM)  # Nesterov
        torch._foreach_mul_(weights, 1 - rate * decay)

        # Matrices of one shape go through together, since a GPU pays for each launch.
        by_shape: dict[torch.Size, list[tuple[Tensor, Tensor]]] = defaultdict(list)
        for weight, direction in zip(weights, directions, strict=True):
            for pair in zip(
                *(whole.chunk(self._stacked[weight]) for whole in (weight, direction)), strict=True
            ):
                by_shape[pair[0].shape].append(pair)
        for (rows, columns), pairs in by_shape.items():
            matrices, updates = zip(*pairs, strict=True)
            orthogonal = orthogonalize(torch.stack(updates)).to(matrices[0].dtype).contiguous()
            torch._foreach_sub_(matrices, orthogonal.unbind(), alpha=rate * max(1, rows / columns) ** 0.5)


def orthogonalize(matrices: Tensor) -> Tensor:
    """Push the singular values of (M, rows, columns) toward 1: X = a X + (b G + c G²) X, with G = X Xᵀ."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT.contiguous()).mT
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-7)
    if has_bfloat16(matrices.device):  # the result is approximate anyway
        matrices = matrices.bfloat16()
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=3.4445)
    return matrices
