"""Tunes best.ckpt's word penalty once training ends."""

from pathlib import Path

from lightning import Callback, LightningModule, Trainer

from mmnmt.checkpoint import read_checkpoint, write_checkpoint
from mmnmt.decoding import Beam
from mmnmt.decoding.processes import from_every_process
from mmnmt.decoding.tuning import DEFAULT_RATIO
from mmnmt.errors import MAX_BEAM_SIZE, require_range
from mmnmt.log import log
from mmnmt.training.saving import BEST
from mmnmt.translator import Translator


class LengthRatio(Callback):
    def __init__(self, target: float | None = DEFAULT_RATIO, beam_size: int = Beam.beam_size) -> None:
        """Tunes the word penalty on dev, and stores it in best.ckpt.

        Args:
            target: Wanted ratio of hypothesis to reference subwords. null skips tuning.
            beam_size: The beam that you will translate with.
        """
        if target is not None:
            require_range("length_ratio.target", target, 0.1, 10)
        require_range("length_ratio.beam_size", beam_size, 1, MAX_BEAM_SIZE)
        self.target, self.beam_size = target, beam_size

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        path = Path(trainer.default_root_dir) / BEST
        if self.target is None or not trainer.strategy.broadcast(path.exists()):
            return
        translator = Translator.load(path, Beam(beam_size=self.beam_size), word_penalty=0)
        translator.place(trainer.strategy.root_device, shared=trainer.world_size > 1)
        sources, references = zip(*trainer.datamodule.corpus.dev_text, strict=True)  # type: ignore[attr-defined]
        tuned = translator.tune(sources, references, self.target)

        def store() -> None:
            if trainer.is_global_zero:
                checkpoint = read_checkpoint(path, mapped=False)
                checkpoint["mmnmt"]["word_penalty"] = tuned.word_penalty
                write_checkpoint(checkpoint, path)

        from_every_process(store)
        for logger in trainer.loggers:
            metrics = {"word_penalty": tuned.word_penalty, "tuned_length_ratio": tuned.length_ratio}
            logger.log_metrics(metrics, trainer.global_step)
        log.info(f"{path}: word penalty {tuned.word_penalty:g}, length ratio {tuned.length_ratio:.4f} on dev")
