"""The file that `tune` writes for `predict` or `rerank`: that command's options, and a format version."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from mmnmt.decoding import ListRerank
from mmnmt.decoding.tuning import Trial
from mmnmt.translator import Translator

FORMAT_VERSION = 1


def format_system(translator: Translator, tuned: Trial, path: Path | None, options: Mapping[str, Any]) -> str:
    """Model paths are relative to the file, so a run's folder can be moved whole."""
    system, decoder = translator.system, translator.decoder
    own: dict[str, Any]
    if isinstance(decoder, ListRerank):
        command, own = (
            "rerank",
            {"feature_weights": decoder.feature_weights, "source_lang": decoder.source_lang},
        )
    else:
        command, own = "predict", {"decoder": {"name": decoder.name, **asdict(decoder)}}
    content = {
        "format_version": FORMAT_VERSION,
        "models": relative_to([Path(model.name) for model in system.models], path),
        "weights": list(system.weights),
        **own,
        "word_penalty": tuned.word_penalty,
        **options,
    }
    heading = f"# Length ratio on dev: {tuned.length_ratio:.4f}. Use with: mmnmt {command} --config FILE\n"
    return heading + yaml.safe_dump(content, sort_keys=False, allow_unicode=True)


def relative_to(paths: Sequence[Path], system_file: Path | None) -> list[str]:
    if system_file is None:
        return [str(path.resolve()) for path in paths]
    return [os.path.relpath(path.resolve(), system_file.resolve().parent) for path in paths]
