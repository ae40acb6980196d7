"""When training ends, the mean of the last epochs becomes best.ckpt if it is better on dev."""

from collections.abc import Callable
from typing import Any, cast

from lightning import Callback, LightningModule, Trainer

from mmnmt.averaging import average_checkpoints
from mmnmt.checkpoint import read_checkpoint, write_checkpoint
from mmnmt.log import log
from mmnmt.runtime.processes import from_first_process
from mmnmt.training.module import TranslationModule
from mmnmt.training.run_folder import BEST, epoch_checkpoints
from mmnmt.training.saving import Checkpoints


class EpochAverage(Callback):
    def __init__(self, checkpoints: Checkpoints) -> None:
        self._checkpoints = checkpoints

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        checkpoints, path = self._checkpoints, self._checkpoints.folder.path / BEST
        epochs = epoch_checkpoints(path.parent, trainer.current_epoch)[-checkpoints.average_last :]
        if not (checkpoints.average_last and trainer.strategy.broadcast(bool(epochs) and path.exists())):
            return
        # The file is scored afresh: validation may have been off or partial, or this an earlier mean.
        best, best_score = self._scored(trainer, lambda: read_checkpoint(path, mapped=False))
        rival = f"epoch {best['epoch'] + 1}" if "epoch" in best else "the earlier mean"
        mean, mean_score = self._scored(trainer, lambda: average_checkpoints(epochs))
        scored = [(rival, best_score), (f"the mean of the last {len(epochs)} epochs", mean_score)]
        if checkpoints.is_better(mean_score, best_score):
            from_first_process(lambda: write_checkpoint(mean, path))
            scored.reverse()
        (kept, kept_score), (other, other_score) = scored
        log.info(
            f"{path} is {kept}: {checkpoints.monitor} {kept_score:.3f}, against {other_score:.3f} for {other}"
        )

    def _scored(self, trainer: Trainer, read: Callable[[], dict[str, Any]]) -> tuple[dict[str, Any], float]:
        """The first process reads the checkpoint, and all score it."""
        checkpoint = from_first_process(read)
        module = cast(TranslationModule, trainer.lightning_module).to(trainer.strategy.root_device)
        module.load_state_dict(checkpoint["state_dict"])
        return checkpoint, module.score_on_dev()[self._checkpoints.monitor]
