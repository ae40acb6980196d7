"""The file that `tune` writes for `predict` or `rerank`: that command's options, and a format version."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from mmnmt.decoding import ListRerank
from mmnmt.errors import UserError
from mmnmt.files import is_stream
from mmnmt.networks.model import Model
from mmnmt.translator import Translator
from mmnmt.tuning.tuner import Trial

FORMAT_VERSION = 2


def format_system(translator: Translator, tuned: Trial, path: Path | None, options: Mapping[str, Any]) -> str:
    """Model paths are relative to the file, so a run's folder can be moved whole."""
    system, decoder = translator.system, translator.decoder
    own: dict[str, Any]
    if isinstance(decoder, ListRerank):
        command, own = (
            "rerank",
            {
                "feature_weights": decoder.feature_weights,
                "source_lang": decoder.source_lang,
                "given": decoder.given,
            },
        )
    else:
        command, own = "predict", {"decoder": {"name": decoder.name, **asdict(decoder)}}
    content = {
        "format_version": FORMAT_VERSION,
        "models": relative_to([model.path or Path(model.name) for model in system.models], path),
        "checksums": [model.checksum for model in system.models],
        "weights": list(system.weights),
        **own,
        "word_penalty": tuned.word_penalty,
        **options,
    }
    heading = f"# Length ratio on dev: {tuned.length_ratio:.4f}. Use with: mmnmt {command} --config FILE\n"
    return heading + yaml.safe_dump(content, sort_keys=False, allow_unicode=True)


def require_unchanged(models: Sequence[Model], checksums: Sequence[str]) -> None:
    """Version 1 files hold no checksums, and pass."""
    for model, checksum in zip(models, checksums, strict=False):
        if model.checksum != checksum:
            raise UserError(
                f"{model.name} has changed since the system file was tuned, so its word penalty and weights "
                "no longer hold: run `mmnmt tune` again"
            )


def relative_to(paths: Sequence[Path], system_file: Path | None) -> list[str]:
    if system_file is None or is_stream(system_file):
        return [str(path.resolve()) for path in paths]
    return [os.path.relpath(path.resolve(), system_file.resolve().parent) for path in paths]
