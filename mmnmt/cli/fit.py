"""mmnmt fit"""

import secrets
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NoReturn

import yaml
from lightning import Trainer
from lightning.pytorch.callbacks import TQDMProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import CSVLogger, WandbLogger

from mmnmt.cli.launcher import is_first_process, require_whole_group
from mmnmt.cli.main import COMMANDS
from mmnmt.cli.parsing import refuse, with_shipped_configs
from mmnmt.cli.quiet import quiet_lightning
from mmnmt.errors import UserError
from mmnmt.log import log
from mmnmt.training import run_folder
from mmnmt.training.data import CorpusData
from mmnmt.training.length_ratio import LengthRatio
from mmnmt.training.module import TranslationModule
from mmnmt.training.reporting import Report
from mmnmt.training.resuming import load_for_finetuning, prepare_resume
from mmnmt.training.saving import Checkpoints, WholeCheckpointIO
from mmnmt.training.wandb_run import wandb_run

TRAINER_DEFAULTS = {
    "max_epochs": 16,
    "devices": 1,  # more would change the batch size, so they must be asked for
    "num_sanity_val_steps": 0,
    "enable_model_summary": False,
    "enable_checkpointing": False,  # `Checkpoints` does it
    "use_distributed_sampler": False,  # `CorpusData` deals the batches out itself
}


class _Parser(LightningArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        refuse("mmnmt fit", message)

    def get_defaults(self, *arguments: Any, **options: Any) -> Any:
        # Settings outlive a change of class, so AdamW would inherit SGD's rate and a Transformer the LSTM's
        # dropout. Without them here, each class fills in its own.
        defaults = super().get_defaults(*arguments, **options)
        for part in "network", "optimizer", "schedule":
            defaults.pop(f"model.{part}.init_args", None)
        return defaults


class FitCLI(LightningCLI):
    def __init__(self, arguments: list[str]) -> None:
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
            args=with_shipped_configs(arguments),
            run=False,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,  # a checkpoint holds no class paths
        )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.link_arguments("data.text", "model.text", apply_on="instantiate")
        parser.add_lightning_class_args(Checkpoints, "checkpoints")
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
            "--overwrite", type=bool, default=False, help="Replace a run that is already in the folder."
        )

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
        given = self.config_init.trainer
        self.folder = Path(given.default_root_dir or ".")
        if given.logger in (None, True):
            kwargs["logger"] = CSVLogger(self.folder, "logs")
        kwargs["plugins"] = [WholeCheckpointIO(), *_as_list(given.plugins)]
        bars = [] if given.enable_progress_bar is False or _has_bar(given.callbacks) else [TQDMProgressBar()]
        kwargs["callbacks"] = [Report(), *bars, *_as_list(given.callbacks)]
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
        resumed = run_folder.resume_point(self.folder, config.ckpt_path)
        if resumed:
            prepare_resume(module, resumed, self.seed_was_given)
        elif config.finetune_from:
            load_for_finetuning(module, config.finetune_from)
        loggers = []
        if is_first_process():
            run_folder.claim(self.folder, resumed, config.overwrite, config.finetune_from)
            config.seed_everything, config.overwrite, config.ckpt_path = module.seed, False, None
            settings = self.parser.dump(config, skip_unset=False)
            run_folder.record_config(self.folder, settings)
            loggers = trainer.loggers
        with wandb_run([logger for logger in loggers if isinstance(logger, WandbLogger)]):
            for logger in loggers:
                logger.log_hyperparams(yaml.safe_load(settings))
            weights = sum(weight.numel() for weight in module.parameters())
            log.info(
                f"training {module.direction}, {weights:,} weights, seed {module.seed}, in {self.folder}"
            )
            trainer.fit(module, datamodule=self.datamodule, ckpt_path=resumed, weights_only=True)


def _as_list(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [] if given is None else [given]


def _has_bar(callbacks: Any) -> bool:
    return any(type(callback).__name__.endswith("ProgressBar") for callback in _as_list(callbacks))


def run(arguments: list[str]) -> None:
    with quiet_lightning():
        cli = FitCLI(arguments)
        with redirect_stdout(sys.stderr):  # where progress belongs
            cli.fit()
