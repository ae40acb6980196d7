"""When best.ckpt, last.ckpt and epoch-N.ckpt are written."""

import math
import time
from typing import Any, Literal

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from mmnmt.checkpoint import write_checkpoint
from mmnmt.errors import UserError, require_range
from mmnmt.runtime.processes import from_first_process
from mmnmt.training.divergence import require_finite_weights
from mmnmt.training.run_folder import BEST, EPOCH, LAST, RunFolder, epoch_checkpoints


class ResumePoints(Checkpoint):
    """A hook for the moments from which a resumed run goes on exactly as an unbroken one.

    Lightning calls a `Checkpoint` after all other callbacks, so EarlyStopping has had its say by then.
    """

    def on_resume_point(self, trainer: Trainer) -> None:
        """After an update, and after the validation that follows it, if one does."""

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if trainer.global_step == trainer.max_steps:
            trainer.should_stop = True  # makes Lightning validate these last weights
        loop = trainer.fit_loop
        assert loop._data_fetcher is not None
        # Resumed from here, Lightning would skip a validation that is due.
        if _is_between_updates(trainer) and not loop.epoch_loop._should_check_val_fx(loop._data_fetcher):
            self.on_resume_point(trainer)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.sanity_checking and _is_between_updates(trainer):
            self.on_resume_point(trainer)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if _is_epoch_done(trainer):
            self.on_resume_point(trainer)


def _is_epoch_done(trainer: Trainer) -> bool:
    batches = trainer.fit_loop.epoch_loop.batch_progress.current.ready
    return trainer.is_last_batch or batches >= trainer.num_training_batches


def _is_between_updates(trainer: Trainer) -> bool:
    batches = trainer.fit_loop.epoch_loop.batch_progress.current.ready
    return not _is_epoch_done(trainer) and batches % trainer.accumulate_grad_batches == 0


class Checkpoints(ResumePoints):
    folder: RunFolder

    def __init__(
        self,
        monitor: Literal["val_loss", "val_bleu"] = "val_loss",
        every_minutes: float = 30,
        keep_last: int = 0,
        average_last: int = 0,
    ) -> None:
        """Writes best.ckpt and last.ckpt into the trainer's default_root_dir.

        Args:
            monitor: The dev measure that picks best.ckpt.
            every_minutes: How often to write last.ckpt inside an epoch. It is also written after each one.
            keep_last: Also keep the weights of this many last epochs, as epoch-N.ckpt.
            average_last: When training ends, score the mean of this many last epochs on dev, and make it
                best.ckpt if it is better.
        """
        require_range("every_minutes", every_minutes, 0)
        require_range("keep_last", keep_last, 0)
        require_range("average_last", average_last, 0)
        self.monitor, self.every_minutes = monitor, every_minutes
        self.keep_last, self.average_last = max(keep_last, average_last), average_last
        self.best: float | None = None
        self._saved_at = -math.inf  # the first update saves, so a disk that is too full shows at once

    def is_better(self, score: float, other: float) -> bool:
        return score < other if self.monitor == "val_loss" else score > other

    def state_dict(self) -> dict[str, Any]:
        return {"monitor": self.monitor, "best": self.best}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict["monitor"] != self.monitor:
            raise UserError(
                f"the run was started with --checkpoints.monitor {state_dict['monitor']}: keep that"
            )
        self.best = state_dict["best"]

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.strategy.broadcast((self.folder.current / BEST).exists()):
            self.best = None  # resumed into another folder

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        score = float(trainer.callback_metrics[self.monitor])
        if self.best is None or self.is_better(score, self.best):
            self.best = score
            self._save_best(trainer)
        super().on_validation_end(trainer, pl_module)

    def on_resume_point(self, trainer: Trainer) -> None:
        if self.keep_last and _is_epoch_done(trainer):
            epoch = trainer.current_epoch + 1
            self._save(trainer, EPOCH.format(epoch))
            if trainer.is_global_zero:
                for path in epoch_checkpoints(self.folder.current, epoch)[: -self.keep_last]:
                    path.unlink()
        is_due = _is_epoch_done(trainer) or time.monotonic() - self._saved_at >= 60 * self.every_minutes
        if trainer.strategy.reduce_boolean_decision(is_due, all=False) or trainer.fit_loop.done:
            self.save_last(trainer)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.best is None:  # validation was turned off
            self._save_best(trainer)

    def save_last(self, trainer: Trainer) -> None:
        self._save(trainer, LAST)
        self._saved_at = time.monotonic()

    def _save_best(self, trainer: Trainer) -> None:
        self._save(trainer, BEST)
        from_first_process(self.folder.replace_earlier_run)

    def _save(self, trainer: Trainer, name: str) -> None:
        require_finite_weights(trainer)
        # In `save_checkpoint` the other processes would wait at a barrier for one whose write has failed.
        checkpoint = trainer._checkpoint_connector.dump_checkpoint(weights_only=name != LAST)
        from_first_process(lambda: write_checkpoint(checkpoint, self.folder.current / name))
