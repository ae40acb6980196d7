"""mmnmt fit"""

import secrets
import sys
from contextlib import AbstractContextManager, ExitStack, redirect_stdout
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NoReturn
from unittest.mock import patch

import yaml
from jsonargparse import _typehints
from lightning import Trainer
from lightning.pytorch.callbacks import TQDMProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import CSVLogger, WandbLogger

from mmnmt.cli.launcher import is_first_process, require_whole_group
from mmnmt.cli.main import COMMANDS
from mmnmt.cli.parsing import refuse, with_shipped_configs
from mmnmt.cli.plugins import import_plugins, named_plugins
from mmnmt.cli.quiet import quiet_lightning
from mmnmt.errors import UserError
from mmnmt.log import log
from mmnmt.training.checkpoint_io import WholeCheckpointIO
from mmnmt.training.data import CorpusData
from mmnmt.training.divergence import StopOnNan
from mmnmt.training.epoch_average import EpochAverage
from mmnmt.training.length_ratio import LengthRatio
from mmnmt.training.module import TranslationModule
from mmnmt.training.reporting import Report
from mmnmt.training.resuming import StayStopped, load_for_finetuning, prepare_resume
from mmnmt.training.run_folder import RunFolder
from mmnmt.training.saving import Checkpoints
from mmnmt.training.signals import StopOnSignal
from mmnmt.training.wandb_run import wandb_run

TRAINER_DEFAULTS = {
    "max_epochs": 16,
    "devices": 1,  # more would change the batch size, so they must be asked for
    "num_sanity_val_steps": 0,
    "enable_model_summary": False,
    "use_distributed_sampler": False,  # `CorpusData` deals the batches out itself
}


class _Parser(LightningArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        refuse("mmnmt fit", message)


def _settings_stay_with_their_class() -> AbstractContextManager[Any]:
    """Naming another class discards the settings given before, or AdamW would inherit SGD's rate.

    That is jsonargparse 5's rule. Version 4 must be asked at each option, and then discards for the same
    class too.
    """
    original = _typehints.discard_prior_init_args

    def discard(parser: Any, before: Any, now: Any, mode: str | None = None) -> None:
        if not mode and before and before["class_path"]:
            # One class can have several import paths.
            is_same = resolve_name(before["class_path"]) is resolve_name(now["class_path"])
            mode = "keep" if is_same else "discard"
        original(parser, before, now, mode)

    return patch.object(_typehints, "discard_prior_init_args", discard)


class FitCLI(LightningCLI):
    def __init__(self, arguments: list[str]) -> None:
        arguments = with_shipped_configs(arguments)
        self.plugins = named_plugins(arguments)
        import_plugins(self.plugins)
        super().__init__(
            TranslationModule,
            CorpusData,
            save_config_callback=None,
            trainer_defaults=TRAINER_DEFAULTS,
            parser_class=_Parser,
            parser_kwargs={
                "prog": "mmnmt fit",
                "description": COMMANDS["fit"] + ".",
                "usage": "%(prog)s [options]",
            },
            args=arguments,
            run=False,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,  # a checkpoint holds no class paths
        )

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
        parser.add_argument(
            "--plugins", type=Path, nargs="+", metavar="FILE", help="Python files that register networks."
        )

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        with _settings_stay_with_their_class():
            super().parse_arguments(parser, args)

    def _set_seed(self) -> None:
        # Asked to draw a seed, Lightning takes 0, and an ensemble's members would all be alike.
        self.seed_was_given = not isinstance(self.config.seed_everything, bool)
        if not self.seed_was_given:
            self.config.seed_everything = secrets.randbits(31)
        elif not 0 <= self.config.seed_everything < 2**32:
            raise UserError(
                f"seed_everything must be between 0 and 2^32 - 1, got {self.config.seed_everything}"
            )
        super()._set_seed()

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        given, checkpoints = self.config_init.trainer, self.config_init.checkpoints
        self.folder = checkpoints.folder = RunFolder(Path(given.default_root_dir or "."))
        if given.logger in (None, True):
            kwargs["logger"] = CSVLogger(self.folder.path, "logs")
        kwargs["plugins"] = [WholeCheckpointIO(), *_as_list(given.plugins)]
        bars = [] if given.enable_progress_bar is False or _has_bar(given.callbacks) else [TQDMProgressBar()]
        kwargs["callbacks"] = [
            Report(),
            *bars,
            *_as_list(given.callbacks),
            StayStopped(),
            StopOnNan(),
            self.folder,
            checkpoints,
            StopOnSignal(checkpoints),
            EpochAverage(checkpoints),
        ]
        kwargs["enable_checkpointing"] = (
            True  # a saved config may say otherwise, which Lightning would refuse
        )
        try:
            return super().instantiate_trainer(**kwargs)
        except (ValueError, TypeError, RuntimeError) as error:
            raise UserError(f"--trainer: {error}") from None

    def before_instantiate_classes(self) -> None:
        logger = self.config.trainer.logger
        if (
            hasattr(logger, "init_args")
            and logger.class_path.endswith("WandbLogger")
            and str(logger.init_args.save_dir) == "."
        ):
            logger.init_args.save_dir = str(self.config.trainer.default_root_dir or ".")

    def fit(self) -> None:
        config, module, trainer = self.config, self.model, self.trainer
        require_whole_group(trainer.world_size)
        module.trainer, trainer.datamodule = trainer, self.datamodule  # type: ignore[attr-defined]
        module.schedule.check(has_end=trainer.max_steps != -1 or trainer.max_epochs not in (None, -1))
        with ExitStack() as stack:
            if is_first_process():
                stack.enter_context(self.folder.locked())
            resumed = self.folder.resume_point(config.ckpt_path, config.overwrite)
            if resumed:
                prepare_resume(module, resumed, self.seed_was_given)
            elif config.finetune_from:
                load_for_finetuning(module, config.finetune_from)
            if is_first_process():
                self.folder.claim(resumed, config.overwrite, config.finetune_from)
                self.folder.settings = self._repeatable_settings()
                wandb = [logger for logger in trainer.loggers if isinstance(logger, WandbLogger)]
                stack.enter_context(wandb_run(wandb))
                for logger in trainer.loggers:
                    logger.log_hyperparams(yaml.safe_load(self.folder.settings))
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
        config.plugins = self.plugins or None
        return self.parser.dump(config, skip_unset=False)


def _as_list(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [] if given is None else [given]


def _has_bar(callbacks: Any) -> bool:
    return any(type(callback).__name__.endswith("ProgressBar") for callback in _as_list(callbacks))


def run(arguments: list[str]) -> None:
    with quiet_lightning():
        cli = FitCLI(arguments)
        with redirect_stdout(sys.stderr):  # where progress belongs
            cli.fit()
