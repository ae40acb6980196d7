"""What the commands that run a Trainer share."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, ClassVar

import yaml
from lightning import Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import WandbLogger

from mmnmt.cli.launcher import is_first_process, require_whole_group
from mmnmt.cli.parsing import Parser, parser_settings
from mmnmt.cli.plugins import add_plugins, import_plugins, named_plugins
from mmnmt.errors import UserError
from mmnmt.training.data import CorpusData
from mmnmt.training.module import TranslationModule
from mmnmt.training.wandb_run import starting_wandb

_TRAINER_DEFAULTS = {
    "devices": 1,  # more would change the batch size, so they must be asked for
    "enable_model_summary": False,
    "use_distributed_sampler": False,  # mmnmt deals the batches out itself
}
_HARMLESS_WARNINGS = (
    "does not have many workers",  # batches are slices of a memory map
    "smaller than the logging interval",
    "sync_dist=True",  # validation counts are summed before they are logged
    "infer the batch indices",  # a `Source` has its line number
    "LightningCLI's args parameter",
    "LeafSpec",
    "Grad strides do not match",
    "instantiate_classes",
)


class LightningParser(Parser, LightningArgumentParser):
    pass


class CommandCLI(LightningCLI):
    """Making one parses and instantiates. `run` then calls the Trainer."""

    model: TranslationModule
    own_parser_class: ClassVar[type[LightningArgumentParser]] = LightningParser
    own_trainer_defaults: ClassVar[dict[str, Any]] = {"logger": False, "enable_checkpointing": False}

    def __init__(self, arguments: list[str]) -> None:
        self.stdout = sys.stdout
        self.plugins = named_plugins(arguments)
        import_plugins(self.plugins)
        super().__init__(
            TranslationModule,
            CorpusData,
            save_config_callback=None,
            trainer_defaults=_TRAINER_DEFAULTS | self.own_trainer_defaults,
            parser_class=self.own_parser_class,
            parser_kwargs=parser_settings(type(self).__module__.rpartition(".")[2]),
            args=arguments,
            run=False,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,  # a checkpoint holds no class paths
        )

    @classmethod
    def main(cls, arguments: list[str]) -> None:
        for name in "lightning.pytorch", "lightning.fabric":
            logging.getLogger(name).setLevel(logging.WARNING)
        with warnings.catch_warnings():
            for phrase in _HARMLESS_WARNINGS:
                warnings.filterwarnings("ignore", f"(?s).*{phrase}")
            try:
                command = cls(arguments)
                with redirect_stdout(sys.stderr):  # where progress belongs
                    command.run()
            except MisconfigurationException as error:
                raise UserError(str(error)) from None

    def run(self) -> None:
        raise NotImplementedError

    def add_default_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        super().add_default_arguments_to_parser(parser)
        add_plugins(parser)

    def add_trainer_arguments(self, parser: LightningArgumentParser) -> None:
        parser.add_lightning_class_args(Trainer, "trainer")
        parser.set_defaults({f"trainer.{name}": value for name, value in self.trainer_defaults.items()})

    def before_instantiate_classes(self) -> None:
        self.config.plugins = self.plugins or None
        logger = self.config.trainer.logger
        is_wandb = getattr(logger, "class_path", "").endswith("WandbLogger")
        if is_wandb and str(logger.init_args.save_dir) == ".":
            logger.init_args.save_dir = str(self.config.trainer.default_root_dir or ".")

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        try:
            trainer = super().instantiate_trainer(**kwargs)
        except (ValueError, TypeError, RuntimeError) as error:
            raise UserError(f"--trainer: {error}") from None
        require_whole_group(trainer.world_size)
        return trainer

    @contextmanager
    def logging(self, settings: str | None = None) -> Iterator[None]:
        """The first process's loggers get the settings. Closes a wandb run, which Lightning leaves open."""
        with ExitStack() as runs:
            for logger in self.trainer.loggers if is_first_process() else ():
                if isinstance(logger, WandbLogger):
                    Path(logger.save_dir or ".").mkdir(parents=True, exist_ok=True)
                    with starting_wandb():
                        runs.enter_context(logger.experiment)
                logger.log_hyperparams(yaml.safe_load(settings or self.parser.dump(self.config)))
            yield


def as_list(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [] if given is None else [given]


def has_progress_bar(callbacks: Any) -> bool:
    return any(isinstance(callback, ProgressBar) for callback in as_list(callbacks))
