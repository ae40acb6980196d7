"""SIGTERM and Ctrl-C stop a run only once last.ckpt is on disk."""

import signal
from typing import Any

import torch
from lightning import LightningModule, Trainer

from mmnmt.errors import Interrupted
from mmnmt.runtime.stop_signals import handle_stop_signals
from mmnmt.training.run_folder import LAST
from mmnmt.training.saving import Checkpoints, ResumePoints


class StopOnSignal(ResumePoints):
    """A handler only takes note. Stopping waits for the end of an update, where all processes agree."""

    def __init__(self, checkpoints: Checkpoints) -> None:
        self._checkpoints = checkpoints
        self._received = 0
        self._earlier_handlers: dict[int, Any] = {}

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._earlier_handlers = handle_stop_signals(self._take_note)

    def on_resume_point(self, trainer: Trainer) -> None:
        own = torch.tensor(self._received, device=trainer.strategy.root_device)
        if number := int(trainer.strategy.reduce(own, reduce_op="max")):
            self._checkpoints.save_last(trainer)
            last = trainer.strategy.broadcast(self._checkpoints.folder.current / LAST)
            raise Interrupted(
                number, f"stopped after step {trainer.global_step}: resume with --ckpt_path {last}"
            )

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._restore_handlers()
        if self._received:  # since the last resume point, where last.ckpt was saved
            raise Interrupted(self._received)

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._restore_handlers()

    def _take_note(self, number: int, frame: Any) -> None:
        self._received = number

    def _restore_handlers(self) -> None:
        while self._earlier_handlers:
            signal.signal(*self._earlier_handlers.popitem())
