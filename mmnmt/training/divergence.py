"""A run that reaches NaN or infinity stops, before it can save over a good checkpoint."""

import math
from typing import Any

from lightning import Callback, LightningModule, Trainer

from mmnmt.errors import UserError


class StopOnNan(Callback):
    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        is_update = (batch_idx + 1) % trainer.accumulate_grad_batches == 0
        if is_update and not trainer.strategy.reduce_boolean_decision(math.isfinite(outputs["loss"])):
            raise _diverged(trainer)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        require_finite_weights(trainer)


def require_finite_weights(trainer: Trainer) -> None:
    if not all(weight.sum().isfinite() for weight in trainer.lightning_module.parameters()):
        raise _diverged(trainer)


def _diverged(trainer: Trainer) -> UserError:
    return UserError(
        f"training reached NaN or infinity at step {trainer.global_step}. "
        "The checkpoints saved before are kept. Lower --model.optimizer.rate"
    )
