"""The models of an experiment: what each depends on, and the command that trains it."""

import csv
import json
import sys
from functools import cached_property
from pathlib import Path
from typing import Any

from mmnmt.configs_folder import find_config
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
    ) -> None:
        self.name, self.config = name, config
        self.kind = name.partition("-")[0]  # l2r, r2l, reverse (target to source) or student
        direction = "r2l" if self.kind == "r2l" else "l2r"
        config_path = beside_config / config if (beside_config / config).is_file() else find_config(config)
        checksum = json.loads((corpus / "corpus.json").read_bytes())["checksum"]
        plugins = (sha256(Path(path)) for path in settings.plugins)
        inputs = fingerprint(checksum, read_yaml(config_path), *overrides, direction, seed, *plugins)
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
            ("data.dir", corpus),
            ("model.direction", direction),
            ("seed_everything", seed),
            ("trainer.default_root_dir", folder),
            ("trainer.enable_progress_bar", "false"),
            ("trainer.logger", json.dumps(loggers)),
            ("ckpt_path", "last"),
        ]
        self.command = [sys.executable, "-m", "mmnmt", "fit", *(f"--{key}={value}" for key, value in options)]

    @cached_property
    def checksum(self) -> str:
        return sha256(self.checkpoint)

    @property
    def is_finished(self) -> bool:
        return self.finished_mark.exists() and self.checkpoint.exists()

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


def plan_members(settings: Settings, texts: Texts, beside_config: Path, out: Path) -> list[Member]:
    """l2r-1, r2l-1, l2r-2 and so on, then the reverse models. A seed stays the same when more are added."""
    places = [(("l2r", "r2l")[i % 2], i // 2, i + 1) for i in range(2 * settings.models_per_direction)]
    places += [("reverse", i, i + 1) for i in range(settings.reverse_models)]
    members = []
    for kind, turn, seed in places:
        name, config = f"{kind}-{turn + 1}", settings.configs[turn % len(settings.configs)]
        overrides = [settings.fit, *filter(None, [settings.fit_for.get(config)])]
        corpus = texts.swapped_corpus() if kind == "reverse" else texts.corpus
        members.append(Member(settings, name, seed, config, overrides, corpus, beside_config, out))
    return members


def wandb_group(settings: Settings, out: Path) -> str:
    return f"{settings.title} ({out.resolve().name})"
