"""The models of an experiment: what each depends on, and the command that trains it."""

import csv
import json
import sys
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from mmnmt.configs_folder import SHIPPED, find_config
from mmnmt.errors import UserError
from mmnmt.experiment.pretrained import is_pretrained, starting_checkpoint
from mmnmt.experiment.settings import Settings
from mmnmt.experiment.store import fingerprint, sha256
from mmnmt.experiment.text_files import Texts
from mmnmt.files import read_yaml


class Member:
    def __init__(
        self,
        settings: Settings,
        name: str,
        seed: int,
        config: str,
        overrides: list[dict[str, Any]],
        corpus: Path,
        beside_config: Path,
        out: Path,
        start: Path | None = None,
    ) -> None:
        """`config` is a config's name, or that of the pretrained model whose checkpoint is `start`."""
        self.name, self.config, self.corpus, self.is_pretrained = name, config, corpus, bool(start)
        self.kind = name.partition("-")[0]  # l2r, r2l, reverse (target to source) or student
        direction = "r2l" if self.kind == "r2l" else "l2r"
        config_path = SHIPPED / "finetune.yaml" if start else beside_config / config
        config_path = config_path if config_path.is_file() else find_config(config)
        checksum = json.loads((corpus / "corpus.json").read_bytes())["checksum"]
        files = [*map(Path, settings.plugins), *filter(None, [start])]
        configs = [read_yaml(config_path), *overrides]
        inputs = fingerprint(checksum, *configs, direction, seed, *map(sha256, files))
        self.folder = folder = out / "members" / f"{name}-{inputs}"
        self.checkpoint, self.finished_mark = folder / "best.ckpt", folder / "finished"
        loggers: list[dict[str, Any]] = [
            {"class_path": "CSVLogger", "init_args": {"save_dir": str(folder), "name": "logs"}}
        ]
        if settings.wandb_project:
            run = {"project": settings.wandb_project, "name": name, "save_dir": str(folder)}
            group = {"group": wandb_group(settings, out), "job_type": "member"}
            loggers.append({"class_path": "WandbLogger", "init_args": run, "dict_kwargs": group})
        options = [
            *(("plugins", path) for path in settings.plugins),
            ("config", config_path),
            *(("config", json.dumps(override)) for override in overrides),
            *([("finetune_from", start)] if start else []),
            ("data.dir", corpus),
            ("model.direction", direction),
            ("seed_everything", seed),
            ("trainer.default_root_dir", folder),
            ("trainer.enable_progress_bar", "false"),
            ("trainer.logger", json.dumps(loggers)),
            ("ckpt_path", "last"),
        ]
        self._accelerator = _trainer_option(configs, "accelerator", "auto")
        self._devices = str(_trainer_option(configs, "devices", 1))
        if self._devices.startswith("[") or "," in self._devices:  # the experiment chooses which GPUs
            self._devices = str(len(self._devices.strip("[,]").split(",")))
            options.append(("trainer.devices", self._devices))
        self.command = [sys.executable, "-m", "mmnmt", "fit", *(f"--{key}={value}" for key, value in options)]

    @cached_property
    def checksum(self) -> str:
        return sha256(self.checkpoint)

    @property
    def is_finished(self) -> bool:
        return self.finished_mark.exists() and self.checkpoint.exists()

    def gpus_needed(self, available: int) -> int:
        """Without GPUs, `devices` counts processes. -1 and auto take all that there are."""
        if self._accelerator == "cpu" or not available:
            return 0
        needed = int(self._devices) if self._devices.isdecimal() else available
        if needed > available:
            raise UserError(
                f"{self.name} asks for {needed} GPUs, but this machine has {available}: "
                f"lower trainer.devices for {self.config}"
            )
        return needed

    def curve(self) -> list[dict[str, float]]:
        """Dev scores by epoch. Each resumption has a log of its own."""
        logs = sorted(
            self.folder.glob("logs/*/metrics.csv"), key=lambda path: int(path.parent.name.split("_")[1])
        )
        rows = (row for path in logs for row in csv.DictReader(path.read_text().splitlines()))
        by_epoch = {int(row["epoch"]) + 1: row for row in rows if row.get("val_loss") and row.get("val_bleu")}
        return [
            {"epoch": epoch, "loss": float(row["val_loss"]), "bleu": float(row["val_bleu"])}
            for epoch, row in sorted(by_epoch.items())
        ]


def _trainer_option(configs: list[Any], name: str, default: Any) -> Any:
    """As `fit` will take it: the last config wins, and a key may be nested or dotted."""
    for config in reversed(configs):
        with suppress(KeyError, TypeError):  # `fit` says what is wrong with a malformed config
            return config[f"trainer.{name}"] if f"trainer.{name}" in config else config["trainer"][name]
    return default


def plan_members(settings: Settings, texts: Texts, beside_config: Path, out: Path) -> list[Member]:
    """l2r-1, r2l-1, l2r-2 and so on, then the reverse models. A seed stays the same when more are added."""
    places = [(("l2r", "r2l")[i % 2], i // 2, i + 1) for i in range(2 * settings.models_per_direction)]
    places += [("reverse", i, i + 1) for i in range(settings.reverse_models)]
    # A pretrained model may well lack the reverse direction.
    from_scratch = [name for name in settings.configs("l2r") if not is_pretrained(name, beside_config)]
    members = []
    for kind, turn, seed in places:
        configs = (from_scratch or ["quick"]) if kind == "reverse" else settings.configs(kind)
        name, config = f"{kind}-{turn + 1}", configs[turn % len(configs)]
        overrides = [settings.fit, *filter(None, [settings.fit_for.get(config)])]
        start, corpus = start_and_corpus(config, settings, texts, beside_config, out)
        corpus = texts.swapped_corpus() if kind == "reverse" else corpus
        members.append(Member(settings, name, seed, config, overrides, corpus, beside_config, out, start))
    return members


def start_and_corpus(
    config: str, settings: Settings, texts: Texts, beside_config: Path, out: Path
) -> tuple[Path | None, Path]:
    """A pretrained model's checkpoint and the corpus in its subwords, or None and the experiment's own."""
    if not is_pretrained(config, beside_config):
        return None, texts.corpus
    if settings.corpus.pretokenized:
        raise UserError(f"{config} reads raw text, but the corpus is pretokenized: give the raw text")
    start = starting_checkpoint(config, settings.corpus.languages, beside_config, out)
    return start, texts.corpus_for(start)


def wandb_group(settings: Settings, out: Path) -> str:
    return f"{settings.title} ({out.resolve().name})"
