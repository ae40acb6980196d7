"""The file that `tune` writes and `predict --config` reads: `predict`'s options, and a format version."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from mmnmt.decoding.tuning import Trial
from mmnmt.translator import Translator

FORMAT_VERSION = 1


def format_system(translator: Translator, tuned: Trial, path: Path | None, options: Mapping[str, Any]) -> str:
    """Model paths are relative to the file, so a run's folder can be moved whole."""
    system = translator.system
    content = {
        "format_version": FORMAT_VERSION,
        "models": relative_to([Path(model.name) for model in system.models], path),
        "weights": list(system.weights),
        "decoder": {"name": translator.decoder.name, **asdict(translator.decoder)},
        "word_penalty": tuned.word_penalty,
        **options,
    }
    heading = f"# Length ratio on dev: {tuned.length_ratio:.4f}. Use with: mmnmt predict --config FILE\n"
    return heading + yaml.safe_dump(content, sort_keys=False, allow_unicode=True)


def relative_to(paths: Sequence[Path], system_file: Path | None) -> list[str]:
    if system_file is None:
        return [str(path.resolve()) for path in paths]
    return [os.path.relpath(path.resolve(), system_file.resolve().parent) for path in paths]
