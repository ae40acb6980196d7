"""The models of an experiment: what each depends on, and the command that trains it."""

import csv
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmnmt.configs_folder import find_config
from mmnmt.experiment.settings import Settings
from mmnmt.experiment.store import fingerprint, sha256
from mmnmt.files import read_yaml


@dataclass(frozen=True)
class Member:
    name: str
    direction: str
    config: str
    folder: Path
    command: list[str]

    @property
    def checkpoint(self) -> Path:
        return self.folder / "best.ckpt"

    @property
    def finished_mark(self) -> Path:
        return self.folder / "finished"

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


@dataclass(frozen=True)
class Recipe:
    name: str
    path: Path
    content: Any
    overrides: list[dict[str, Any]]

    @classmethod
    def read(cls, name: str, overrides: list[dict[str, Any]], beside_config: Path) -> "Recipe":
        path = beside_config / name if (beside_config / name).is_file() else find_config(name)
        return cls(name, path, read_yaml(path), overrides)


def plan_members(settings: Settings, corpus: Path, beside_config: Path, out: Path) -> list[Member]:
    """l2r-1, r2l-1, l2r-2 and so on. A member's index and seed stay the same when more are added."""
    recipes = [
        Recipe.read(name, [settings.fit, *filter(None, [settings.fit_for.get(name)])], beside_config)
        for name in settings.configs
    ]
    members = []
    for index in range(2 * settings.models_per_direction):
        direction, recipe = ("l2r", "r2l")[index % 2], recipes[index // 2 % len(recipes)]
        name = f"{direction}-{index // 2 + 1}"
        members.append(plan_member(settings, name, direction, index + 1, recipe, corpus, out))
    return members


def plan_member(
    settings: Settings, name: str, direction: str, seed: int, recipe: Recipe, corpus: Path, out: Path
) -> Member:
    checksum = json.loads((corpus / "corpus.json").read_bytes())["checksum"]
    plugins = (sha256(Path(path)) for path in settings.plugins)
    inputs = fingerprint(checksum, recipe.content, *recipe.overrides, direction, seed, *plugins)
    folder = out / "members" / f"{name}-{inputs}"
    options = [
        *(("plugins", path) for path in settings.plugins),
        ("config", recipe.path),
        *(("config", json.dumps(overrides)) for overrides in recipe.overrides),
        ("data.dir", corpus),
        ("model.direction", direction),
        ("seed_everything", seed),
        ("trainer.default_root_dir", folder),
        ("trainer.enable_progress_bar", "false"),
        ("trainer.logger", json.dumps(_loggers(settings, name, folder, out))),
        ("ckpt_path", "last"),
    ]
    command = [sys.executable, "-m", "mmnmt", "fit", *(f"--{key}={value}" for key, value in options)]
    return Member(name, direction, recipe.name, folder, command)


def wandb_group(settings: Settings, out: Path) -> str:
    return f"{settings.title} ({out.resolve().name})"


def _loggers(settings: Settings, name: str, folder: Path, out: Path) -> list[dict[str, Any]]:
    loggers: list[dict[str, Any]] = [
        {"class_path": "CSVLogger", "init_args": {"save_dir": str(folder), "name": "logs"}}
    ]
    if settings.wandb_project:
        run = {"project": settings.wandb_project, "name": name, "save_dir": str(folder)}
        group = {"group": wandb_group(settings, out), "job_type": "member"}
        loggers.append({"class_path": "WandbLogger", "init_args": run, "dict_kwargs": group})
    return loggers
