"""What the commands that run a Trainer share."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, ClassVar
from unittest.mock import patch

import yaml
from lightning import Trainer
from lightning.fabric.utilities import LightningEnum
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.accelerators import AcceleratorRegistry, MPSAccelerator
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.plugins.environments import ClusterEnvironment, SLURMEnvironment
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.trainer.connectors.signal_connector import _SignalConnector
from yaml.representer import SafeRepresenter

from mmnmt.cli.group import group
from mmnmt.cli.launcher import is_first_process, is_one_of_sruns_tasks, require_whole_group
from mmnmt.cli.parsing import Parser, parser_settings
from mmnmt.cli.plugins import add_plugins, import_plugins, named_plugins
from mmnmt.errors import UserError
from mmnmt.files import is_stream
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
    "No seed found",  # validation draws nothing
    "LeafSpec",
    "Grad strides do not match",
    "instantiate_classes",
    "GPU available but not used",  # only if the CPU was asked for
    "`srun` command is available",  # said of every task in an allocation that salloc made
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
        # Some callbacks have one as a default, such as Timer's interval, and settings are written as YAML.
        SafeRepresenter.add_multi_representer(LightningEnum, lambda out, own: out.represent_str(own.value))
        with (
            warnings.catch_warnings(),
            # Lightning would take any allocation for srun's tasks, and resume from a stale hpc_ckpt_*.ckpt.
            patch.object(SLURMEnvironment, "detect", return_value=False),
            # Its handlers write those files, and on SIGTERM make a broadcast that no other process joins.
            patch.object(_SignalConnector, "register_signal_handlers"),
        ):
            for phrase in _HARMLESS_WARNINGS:
                warnings.filterwarnings("ignore", f"(?s).*{phrase}")
            try:
                command = cls(arguments)
                with redirect_stdout(sys.stderr):  # where progress belongs
                    command.run()
                command.stdout.flush()
                command.trainer.strategy.barrier()  # none has succeeded until all have
            except MisconfigurationException as error:
                raise UserError(str(error)) from None
            except ValueError as error:  # jsonargparse wraps the refusal of a class that may also be null
                if isinstance(error.__cause__, UserError):
                    raise error.__cause__ from None
                raise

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
        """With several devices, all their processes have met when this returns."""
        given = self.config_init.trainer
        plugins = [*kwargs.pop("plugins", []), *as_list(given.plugins)]
        _require_accelerator(given.accelerator)
        _refuse_several_on_mps(given)
        try:
            if is_one_of_sruns_tasks() and not any(isinstance(own, ClusterEnvironment) for own in plugins):
                plugins.append(SLURMEnvironment(auto_requeue=False))
            trainer = super().instantiate_trainer(plugins=plugins, **kwargs)
            require_whole_group(trainer)
        except UserError:
            raise
        except (ValueError, TypeError, RuntimeError) as error:
            raise UserError(f"--trainer: {error}") from None
        strategy = trainer.strategy
        if strategy.launcher and not (
            isinstance(strategy, DDPStrategy) and strategy._start_method == "popen"
        ):
            raise UserError(f"--trainer.strategy {self.config.trainer.strategy} is not supported: use ddp")
        if isinstance(strategy, DDPStrategy) and trainer.world_size > 1:
            for config in filter(None, self.config.config or []):
                if is_stream(Path(config.absolute)):
                    raise UserError(f"several processes cannot all read --config {config}: save it as a file")
            group.form(strategy)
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
                    group.grace_seconds = 30  # closing the run uploads what is left
                logger.log_hyperparams(yaml.safe_load(settings or self.parser.dump(self.config)))
            yield


def _require_accelerator(name: object) -> None:
    if name in ("gpu", "cuda", "mps"):
        kinds = ["cuda", "mps"] if name == "gpu" else [str(name)]
        if not any(AcceleratorRegistry.get(kind).is_available() for kind in kinds):
            raise UserError(f"--trainer.accelerator {name} is not available here: leave it out, or give cpu")


def _refuse_several_on_mps(trainer: Any) -> None:
    is_several = trainer.num_nodes > 1 or str(trainer.devices) not in ("1", "-1", "auto", "[0]")
    if is_several and trainer.accelerator in ("auto", "gpu", "mps") and MPSAccelerator.is_available():
        raise UserError(
            "Apple's MPS cannot be shared by several processes: "
            "use one device, or pass --trainer.accelerator cpu"
        )


def as_list(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [] if given is None else [given]


def has_progress_bar(callbacks: Any) -> bool:
    return any(isinstance(callback, ProgressBar) for callback in as_list(callbacks))
