"""best.ckpt and last.ckpt: when they are written, and that a run stops only with a good one on disk."""

import math
import signal
import time
from pathlib import Path
from typing import Any, Literal

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.plugins.io import CheckpointIO

from mmnmt.averaging import average_checkpoints
from mmnmt.checkpoint import read_checkpoint, write_checkpoint
from mmnmt.decoding.processes import from_every_process
from mmnmt.errors import Interrupted, UserError, require_range
from mmnmt.files import remove_drafts
from mmnmt.log import log

BEST, LAST = "best.ckpt", "last.ckpt"
_EPOCH = "epoch-{}.ckpt"


def epoch_checkpoints(folder: Path) -> list[Path]:
    """Oldest first."""
    numbers = (path.stem.partition("-")[2] for path in folder.glob(_EPOCH.format("*")))
    return [folder / _EPOCH.format(number) for number in sorted(filter(str.isdecimal, numbers), key=int)]


class WholeCheckpointIO(CheckpointIO):
    """Lightning's own can return from a save that wrote nothing, and can unpickle what it loads."""

    def __init__(self) -> None:
        self.failure: UserError | None = None

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        try:
            write_checkpoint(checkpoint, Path(path))
        except UserError as error:
            self.failure = error  # raised later: the other processes are waiting for this one at a barrier

    def load_checkpoint(
        self, path: Any, map_location: Any = None, weights_only: Any = None
    ) -> dict[str, Any]:
        return read_checkpoint(Path(path), mapped=False)

    def remove_checkpoint(self, path: Any) -> None:
        Path(path).unlink(missing_ok=True)

    def raise_failure(self) -> None:
        if self.failure:
            raise self.failure


class Checkpoints(Callback):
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
            average_last: When training ends, make best.ckpt the mean of this many last epochs.
        """
        require_range("every_minutes", every_minutes, 0)
        require_range("keep_last", keep_last, 0)
        require_range("average_last", average_last, 0)
        self.monitor, self.every_minutes = monitor, every_minutes
        self.keep_last, self.average_last = max(keep_last, average_last), average_last
        self.best: float | None = None
        self._signal = 0  # what this process received
        self._stop_signal = 0  # what all have agreed on
        self._saved_at = -math.inf  # the first update saves, so a folder that cannot be written shows at once
        self._handlers: dict[int, Any] = {}

    def state_dict(self) -> dict[str, Any]:
        return {"monitor": self.monitor, "best": self.best}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict["monitor"] != self.monitor:
            raise UserError(
                f"the run was started with --checkpoints.monitor {state_dict['monitor']}: keep that"
            )
        self.best = state_dict["best"]

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        folder = Path(trainer.default_root_dir)
        if not trainer.strategy.broadcast((folder / BEST).exists()):
            self.best = None  # resumed into another folder
        if trainer.is_global_zero:
            for name in BEST, LAST, _EPOCH.format("*"):
                remove_drafts(folder / name)
        # A handler only takes note. Stopping waits for the end of an update, where all processes agree.
        for number in signal.SIGTERM, signal.SIGINT:
            self._handlers[number] = signal.signal(number, lambda number, _: setattr(self, "_signal", number))

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if (batch_idx + 1) % trainer.accumulate_grad_batches:
            return
        is_due = time.monotonic() - self._saved_at >= 60 * self.every_minutes
        diverged, is_due = self._agree(trainer, not math.isfinite(outputs["loss"]), is_due)
        if diverged:
            raise _diverged(trainer)
        if trainer.is_last_batch:
            return  # validation comes first, then the end of the epoch saves
        if trainer.global_step == trainer.max_steps:
            trainer.should_stop = True  # makes Lightning validate these last weights
        if self._stop_signal or is_due or trainer.should_stop:
            self._save_last(trainer)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        _require_finite(trainer)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        value = float(trainer.callback_metrics[self.monitor])
        if self.best is None or (value < self.best if self.monitor == "val_loss" else value > self.best):
            self.best = value
            _save(trainer, BEST)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if (
            trainer.is_last_batch
            or trainer.fit_loop.epoch_loop.batch_progress.current.completed >= trainer.num_training_batches
        ):
            self._agree(trainer)
            self._keep_epoch(trainer)
            self._save_last(trainer)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.best is None:  # validation was turned off
            _save(trainer, BEST)
        self._restore_handlers()

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        def average() -> None:
            folder = Path(trainer.default_root_dir)
            if trainer.is_global_zero and (paths := epoch_checkpoints(folder)[-self.average_last :]):
                average_checkpoints(paths, folder / BEST)
                log.info(f"{folder / BEST} is the mean of the last {len(paths)} epochs")

        if self.average_last:
            from_every_process(average)

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._restore_handlers()

    def _restore_handlers(self) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())

    def _agree(self, trainer: Trainer, *flags: bool) -> list[bool]:
        """Whether each flag is set in any process. A signal to one process counts for all."""
        values = [self._signal, *flags]
        if trainer.world_size > 1:
            values = (
                trainer.strategy.all_gather(torch.tensor(values, device=trainer.strategy.root_device))
                .amax(0)
                .tolist()
            )
        self._stop_signal = values[0]
        return [bool(value) for value in values[1:]]

    def _keep_epoch(self, trainer: Trainer) -> None:
        if self.keep_last:
            _save(trainer, _EPOCH.format(trainer.current_epoch + 1))
            if trainer.is_global_zero:
                for path in epoch_checkpoints(Path(trainer.default_root_dir))[: -self.keep_last]:
                    path.unlink()

    def _save_last(self, trainer: Trainer) -> None:
        _save(trainer, LAST)
        self._saved_at = time.monotonic()
        if self._stop_signal:
            last = Path(trainer.default_root_dir) / LAST
            raise Interrupted(
                self._stop_signal, f"stopped after step {trainer.global_step}: resume with --ckpt_path {last}"
            )


def _save(trainer: Trainer, name: str) -> None:
    _require_finite(trainer)
    trainer.save_checkpoint(Path(trainer.default_root_dir) / name, weights_only=name != LAST)
    if isinstance(plugin := trainer.strategy.checkpoint_io, WholeCheckpointIO):
        from_every_process(plugin.raise_failure)


def _require_finite(trainer: Trainer) -> None:
    if not all(weight.sum().isfinite() for weight in trainer.lightning_module.parameters()):
        raise _diverged(trainer)


def _diverged(trainer: Trainer) -> UserError:
    return UserError(
        f"training reached NaN or infinity at step {trainer.global_step}. "
        "The checkpoints saved before are kept. Lower --model.optimizer.rate"
    )
