"""mmnmt fit"""

import secrets
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from unittest.mock import patch

from jsonargparse import Namespace
from jsonargparse._typehints import discard_prior_init_args
from lightning import Trainer
from lightning.pytorch.callbacks import TQDMProgressBar
from lightning.pytorch.cli import LightningArgumentParser
from lightning.pytorch.loggers import CSVLogger

from mmnmt.checkpoint import read_checkpoint, stored_architecture
from mmnmt.cli.launcher import is_first_process
from mmnmt.cli.lightning_cli import CommandCLI, as_list, has_progress_bar
from mmnmt.errors import UserError, require_range
from mmnmt.log import log
from mmnmt.runtime.processes import from_first_process
from mmnmt.training.checkpoint_io import WholeCheckpointIO
from mmnmt.training.divergence import StopOnNan
from mmnmt.training.epoch_average import EpochAverage
from mmnmt.training.length_ratio import LengthRatio
from mmnmt.training.reporting import Report
from mmnmt.training.resuming import StayStopped, load_for_finetuning, prepare_resume
from mmnmt.training.run_folder import RunFolder
from mmnmt.training.saving import Checkpoints
from mmnmt.training.signals import StopOnSignal


def _discard_for_another_class(parser: Any, before: Any, now: Any, mode: str | None = None) -> None:
    """Naming another class discards the settings given before, or AdamW would inherit SGD's rate.

    That is jsonargparse 5's rule. Version 4 must be asked at each option, and then discards for the same
    class too.
    """
    if not mode and before and before["class_path"]:
        # One class can have several import paths.
        with suppress(ImportError, ValueError):  # not yet an import path, as in --trainer.strategy auto
            is_same = resolve_name(before["class_path"]) is resolve_name(now["class_path"])
            mode = "keep" if is_same else "discard"
    discard_prior_init_args(parser, before, now, mode)


class Command(CommandCLI):
    own_trainer_defaults = {"max_epochs": 16, "num_sanity_val_steps": 0}  # noqa: RUF012

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.link_arguments("data.text", "model.text", apply_on="instantiate")
        parser.add_class_arguments(Checkpoints, "checkpoints")
        parser.add_lightning_class_args(LengthRatio, "length_ratio")
        parser.add_argument(
            "--ckpt_path",
            type=Path | None,
            help="Resume from this last.ckpt. `last` takes the run's own, if it has one.",
        )
        parser.add_argument(
            "--finetune_from", type=Path | None, help="Start a new run from this checkpoint's weights."
        )
        parser.add_argument(
            "--overwrite",
            type=bool,
            default=False,
            help="Replace a run that is already in the folder, once the new one has a model.",
        )

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        with patch("jsonargparse._typehints.discard_prior_init_args", _discard_for_another_class):
            super().parse_arguments(parser, args)

    def before_instantiate_classes(self) -> None:
        super().before_instantiate_classes()
        if self.config.model.network is None and (path := self.config.finetune_from):
            stored = stored_architecture(read_checkpoint(path), path)
            kind = f"{type(stored).__module__}.{type(stored).__qualname__}"
            self.config.model.network = Namespace(class_path=kind, init_args=Namespace(**vars(stored)))

    def _set_seed(self) -> None:
        # Asked to draw a seed, Lightning takes 0, and an ensemble's members would all be alike.
        self.seed_was_given = not isinstance(self.config.seed_everything, bool)
        if not self.seed_was_given:
            self.config.seed_everything = secrets.randbits(31)
        require_range("seed_everything", self.config.seed_everything, 0, 2**32 - 1)
        super()._set_seed()

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        given, checkpoints = self.config_init.trainer, self.config_init.checkpoints
        self.folder = checkpoints.folder = RunFolder(Path(given.default_root_dir or "."))
        if given.logger in (None, True):
            kwargs["logger"] = CSVLogger(self.folder.path, "logs")
        kwargs["plugins"] = [WholeCheckpointIO()]
        has_bar = has_progress_bar(given.callbacks)
        if given.enable_progress_bar is None:  # a job's log gets the epochs' lines alone
            kwargs["enable_progress_bar"] = has_bar or sys.stderr.isatty()
        needs_bar = kwargs.get("enable_progress_bar", given.enable_progress_bar) and not has_bar
        kwargs["callbacks"] = [
            Report(),
            *([TQDMProgressBar()] if needs_bar else []),
            *as_list(given.callbacks),
            StayStopped(),
            StopOnNan(),
            self.folder,
            checkpoints,
            StopOnSignal(checkpoints),
            EpochAverage(checkpoints),
        ]
        # A saved config may turn checkpointing off, which Lightning would refuse beside these callbacks.
        return super().instantiate_trainer(**kwargs, enable_checkpointing=True)

    def run(self) -> None:
        config, module, trainer = self.config, self.model, self.trainer
        module.trainer, trainer.datamodule = trainer, self.datamodule  # type: ignore[attr-defined]
        module.schedule.check(has_end=trainer.max_steps != -1 or trainer.max_epochs not in (None, -1))
        with ExitStack() as stack:
            if is_first_process():
                stack.enter_context(self.folder.locked())
            resumed = from_first_process(lambda: self.folder.resume_point(config.ckpt_path, config.overwrite))
            if resumed:
                prepare_resume(module, resumed, self.seed_was_given)
            elif config.finetune_from:
                load_for_finetuning(module, config.finetune_from)
            if is_first_process():
                self.folder.claim(resumed, config.overwrite, config.finetune_from)
                self.folder.settings = self._repeatable_settings()
                stack.enter_context(self.logging(self.folder.settings))
            if config.ckpt_path and not resumed:
                log.info(f"{self.folder.path} holds no last.ckpt yet, so this run starts afresh")
            weights = sum(weight.numel() for weight in module.parameters())
            log.info(
                f"training {module.direction}, {weights:,} weights, seed {module.seed}, in {self.folder.path}"
            )
            try:
                trainer.fit(module, datamodule=self.datamodule, ckpt_path=resumed, weights_only=True)
            except ValueError as error:
                if "`val_check_interval`" not in str(error):  # Lightning checks this option only now
                    raise
                raise UserError(f"--trainer: {error}") from None

    def _repeatable_settings(self) -> str:
        config = self.config.clone()
        config.seed_everything, config.overwrite, config.ckpt_path = self.model.seed, False, None
        return self.parser.dump(config, skip_unset=False)
