"""SIGTERM and Ctrl-C stop a run only once last.ckpt is on disk."""

import signal
from typing import Any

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

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        for number in signal.SIGTERM, signal.SIGINT:  # Lightning puts the earlier handlers back
            signal.signal(number, self._take_note)

    def on_resume_point(self, trainer: Trainer) -> None:
        own = torch.tensor(self._received, device=trainer.strategy.root_device)
        if number := int(trainer.strategy.reduce(own, reduce_op="max")):
            self._checkpoints.save_last(trainer)
            advice = f"resume with --ckpt_path {self._checkpoints.folder.current / LAST}"
            raise Interrupted(number, f"stopped after step {trainer.global_step}: {advice}")

    def _take_note(self, number: int, frame: Any) -> None:
        self._received = number
