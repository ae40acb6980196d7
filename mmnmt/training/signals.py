"""SIGTERM and Ctrl-C stop a run only once last.ckpt is on disk."""

import signal
from typing import Any, NoReturn

import torch
from lightning import LightningModule, Trainer

from mmnmt.errors import Interrupted
from mmnmt.training.run_folder import LAST
from mmnmt.training.saving import Checkpoints, ResumePoints


class StopOnSignal(ResumePoints):
    """A handler only takes note. Stopping waits for the end of an update, where all processes agree."""

    def __init__(self, checkpoints: Checkpoints) -> None:
        self._checkpoints = checkpoints
        self._received = 0
        self._earlier_handlers: dict[int, Any] = {}

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        for number in signal.SIGTERM, signal.SIGINT:
            self._earlier_handlers[number] = signal.signal(number, self._take_note)

    def on_update_end(self, trainer: Trainer) -> None:
        if number := self._received_by_any(trainer):
            self._checkpoints.save_last(trainer)
            self._stop(trainer, number)

    def on_whole_epoch_end(self, trainer: Trainer) -> None:
        if number := self._received_by_any(trainer):  # `Checkpoints` has just saved
            self._stop(trainer, number)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._restore_handlers()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._restore_handlers()

    def _take_note(self, number: int, frame: Any) -> None:
        self._received = number

    def _received_by_any(self, trainer: Trainer) -> int:
        if trainer.world_size == 1:
            return self._received
        own = torch.tensor(self._received, device=trainer.strategy.root_device)
        return int(trainer.strategy.reduce(own, reduce_op="max"))

    def _stop(self, trainer: Trainer, number: int) -> NoReturn:
        last = self._checkpoints.folder.current / LAST
        raise Interrupted(number, f"stopped after step {trainer.global_step}: resume with --ckpt_path {last}")

    def _restore_handlers(self) -> None:
        while self._earlier_handlers:
            signal.signal(*self._earlier_handlers.popitem())
