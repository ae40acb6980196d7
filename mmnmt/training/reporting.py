"""What a run tells its loggers and its user, beside the loss."""

import time
from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import WandbLogger

from mmnmt.log import log
from mmnmt.runtime.processes import from_every_process

_SAMPLES = 10


class Report(Callback):
    """Logs tokens a second, a line for each epoch, and to wandb a table of sample translations."""

    def __init__(self) -> None:
        self._samples: dict[int, str] = {}

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._tokens, self._since = 0.0, time.perf_counter()

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.on_train_epoch_start(trainer, pl_module)  # not called for an epoch that is resumed

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self._tokens += batch.update_tokens / trainer.accumulate_grad_batches
        self._speed = self._tokens / (time.perf_counter() - self._since)
        pl_module.log("tokens_per_second", self._speed, batch_size=1)

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        self._samples.update(
            {line: text for line, text in outputs["translations"].items() if line < _SAMPLES}
        )

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        scores = trainer.callback_metrics
        total = f" of {trainer.max_epochs}" if (trainer.max_epochs or 0) > 0 else ""
        log.info(
            f"epoch {trainer.current_epoch + 1}{total}: dev loss {scores['val_loss']:.3f}, "
            f"greedy BLEU {scores['val_bleu']:.1f}, {self._speed:,.0f} tokens a second"
        )
        pairs = trainer.datamodule.corpus.dev_text  # type: ignore[attr-defined]
        samples = sorted(item for part in from_every_process(lambda: self._samples) for item in part.items())
        for logger in trainer.loggers:
            if isinstance(logger, WandbLogger):
                rows = [[str(trainer.current_epoch + 1), *pairs[line], text] for line, text in samples]
                logger.log_text(
                    "samples", ["epoch", "source", "reference", "translation"], rows, step=trainer.global_step
                )
