"""mmnmt validate"""

from pathlib import Path
from typing import Any

from mmnmt.cli.launcher import is_first_process
from mmnmt.cli.lightning_cli import CommandCLI
from mmnmt.training.data import CorpusData
from mmnmt.training.module import TranslationModule
from mmnmt.training.resuming import require_corpus_of

_FIT_ONLY = "model", "checkpoints", "length_ratio", "finetune_from", "overwrite"


class Command(CommandCLI):
    def add_core_arguments_to_parser(self, parser: Any) -> None:
        self.add_trainer_arguments(parser)
        parser.add_lightning_class_args(CorpusData, "data")
        parser.add_argument(
            "--ckpt_path", type=Path | None, help="The model. By default the run's best.ckpt."
        )
        # A run's config.yaml serves here too.
        parser.adapt_config = lambda content, _: {k: v for k, v in content.items() if k not in _FIT_ONLY}

    def instantiate_classes(self) -> None:
        self.config_init = self.parser.instantiate(self.config)
        path = self.config.ckpt_path or Path(self.config.trainer.default_root_dir or ".", "best.ckpt")
        self.datamodule, self.model = self.config_init.data, TranslationModule.load_from_checkpoint(path)
        require_corpus_of(path, self.model.text, self.datamodule.text)
        self.trainer = self.instantiate_trainer(logger=self.config_init.trainer.logger or False)

    def run(self) -> None:
        with self.logging():
            (scores,) = self.trainer.validate(self.model, datamodule=self.datamodule, verbose=False) or [{}]
        for name, score in scores.items() if is_first_process() else ():
            print(f"{name:<18}{score:9.4f}", file=self.stdout)
