"""Tunes best.ckpt's word penalty once training ends."""

from pathlib import Path

from lightning import Callback, LightningModule, Trainer

from mmnmt.checkpoint import read_checkpoint, write_checkpoint
from mmnmt.decoding import Beam
from mmnmt.errors import MAX_BEAM_SIZE, require_range
from mmnmt.log import log
from mmnmt.runtime.processes import from_first_process
from mmnmt.training.run_folder import BEST
from mmnmt.translator import Translator
from mmnmt.tuning.length_ratio import DEFAULT_RATIOS, LengthUnit
from mmnmt.tuning.tuner import Goal


class LengthRatio(Callback):
    def __init__(
        self,
        target: float | None = DEFAULT_RATIOS["words"],
        unit: LengthUnit = "words",
        beam_size: int = Beam.beam_size,
    ) -> None:
        """Tunes the word penalty on dev, and stores it in best.ckpt.

        Args:
            target: Wanted ratio of the translations' length to the references'. null skips tuning.
            unit: What that ratio counts: the words that BLEU counts, or subwords as in the paper.
            beam_size: The beam that you will translate with.
        """
        require_range("length_ratio.beam_size", beam_size, 1, MAX_BEAM_SIZE)
        self.goal = None if target is None else Goal(target, length_unit=unit)
        self.beam_size = beam_size

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        path = Path(trainer.default_root_dir) / BEST
        if self.goal is None or not trainer.strategy.broadcast(path.exists()):
            return
        translator = Translator.load(path, Beam(beam_size=self.beam_size), word_penalty=0)
        translator.place(trainer.strategy.root_device, shared=trainer.world_size > 1)
        sources, references = zip(*trainer.datamodule.corpus.dev_text, strict=True)  # type: ignore[attr-defined]
        tuned = translator.tune(sources, references, **vars(self.goal))

        def store() -> None:
            checkpoint = read_checkpoint(path, mapped=False)
            checkpoint["mmnmt"]["word_penalty"] = tuned.word_penalty
            write_checkpoint(checkpoint, path)

        from_first_process(store)
        for logger in trainer.loggers:
            metrics = {"word_penalty": tuned.word_penalty, "tuned_length_ratio": tuned.length_ratio}
            logger.log_metrics(metrics, trainer.global_step)
        log.info(f"{path}: {tuned.describe(self.goal)}")
