"""Muon for hidden matrices, with AdamW for the other weights, as one optimizer.

Jordan and others, Muon: An optimizer for hidden layers in neural networks (2024). torch's own Muon always
works in bfloat16, which many CPUs emulate, and would treat an LSTM's four gates as one matrix.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mmnmt.runtime.products import has_bfloat16, product

_MOMENTUM = 0.95
_NEWTON_SCHULZ_STEPS = 4


class Muon(torch.optim.AdamW):
    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        matrices: Sequence[tuple[nn.Parameter, int]],
        weight_decay: float,
    ) -> None:
        """`matrices` pairs each Muon weight with the number of matrices stacked in it."""
        taken = {weight for weight, _ in matrices}
        groups: list[dict[str, Any]] = [{"params": [weight for weight in parameters if weight not in taken]}]
        groups += [{"params": [weight], "stacked": stacked} for weight, stacked in matrices]
        super().__init__(groups, betas=(0.9, 0.98), weight_decay=weight_decay, fused=True)
        self._step_supports_amp_scaling = False  # Muon's gradients must arrive unscaled

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups[1:]:
                self._update_matrix(group["params"][0], group)
        super().step()
        return loss

    def _update_matrix(self, weight: nn.Parameter, group: dict[str, Any]) -> None:
        gradient, weight.grad = weight.grad, None  # AdamW passes over weights without a gradient
        if gradient is None:
            return
        state = self.state[weight]
        if not state:
            state.update(
                momentum=torch.zeros_like(weight), step=torch.zeros(())
            )  # AdamW's loader wants a step
        direction = gradient.lerp(state["momentum"].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)  # Nesterov
        weight.mul_(1 - group["lr"] * group["weight_decay"])
        for matrix, update in zip(
            weight.chunk(group["stacked"]), direction.chunk(group["stacked"]), strict=True
        ):
            matrix.sub_(
                orthogonalize(update), alpha=group["lr"] * max(1, len(matrix) / matrix.shape[1]) ** 0.5
            )


def orthogonalize(matrix: Tensor) -> Tensor:
    """Push all singular values toward 1, keeping the singular vectors."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalize(matrix.T.contiguous()).T
    matrix = matrix / (matrix.norm() + 1e-7)
    if has_bfloat16(matrix.device):  # the result is approximate anyway
        matrix = matrix.bfloat16()
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = product(matrix, matrix)
        polynomial = product(gram, gram).mul_(2.0315).add_(gram, alpha=-4.775)
        polynomial.diagonal().add_(3.4445)
        matrix = product(polynomial, matrix.T)
    return matrix
