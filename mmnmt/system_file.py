"""The file that `tune` writes for `predict` or `rerank`: that command's options, and a format version."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import yaml

from mmnmt.decoding import Decoder
from mmnmt.decoding.decoder import find_decoder
from mmnmt.decoding.model import Model
from mmnmt.errors import UserError
from mmnmt.files import check_format, is_stream, read_yaml
from mmnmt.translator import Translator, load_models
from mmnmt.tuning.tuner import Trial

FORMAT_VERSION = 2


def format_system(translator: Translator, tuned: Trial, path: Path | None, options: Mapping[str, Any]) -> str:
    """Model paths are relative to the file, so a run's folder can be moved whole."""
    system, decoder = translator.system, translator.decoder
    command, own = (
        ("rerank", {}) if "given" in options else ("predict", {"decoder": decoder_options(decoder)})
    )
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


def load_system(path: str | Path, **options: Any) -> Translator:
    """The translator of a file that `tune` wrote for `predict`. Import its plug-ins first.

    `options` are `Translator.load`'s, such as `device`, and win over the file's.
    """
    try:
        content = read_yaml(path)
    except OSError as error:
        raise UserError(f"cannot read the system file {path}: {error}") from None
    if not isinstance(content, dict) or not {"models", "decoder"} <= content.keys():
        raise UserError(f"{path} is not a system file that `mmnmt tune` wrote for `predict`")
    content = upgraded(content, str(path))
    content.pop("plugins", None)
    models = load_models([Path(path).resolve().parent / name for name in content.pop("models")])
    require_unchanged(models, content.pop("checksums", []))
    name = (settings := content["decoder"]).pop("name")
    if settings.get("utility"):
        settings["utility"] = resolve_name(settings["utility"])
    content["decoder"] = lambda system: find_decoder(name, system)(**settings)
    return Translator.load(models, **content | options)


def decoder_options(decoder: Decoder) -> dict[str, Any]:
    """As plain values. A function is stored by its import path."""
    options = {
        name: f"{v.__module__}.{v.__qualname__}" if callable(v) else v for name, v in asdict(decoder).items()
    }
    return {"name": decoder.name, **options}


def upgraded(content: dict[str, Any], name: str) -> dict[str, Any]:
    """Checked before parsing, since a newer file may hold options that this release would call unknown."""
    version = content.pop("format_version", FORMAT_VERSION)
    check_format(name, version, FORMAT_VERSION)
    if version == 1 and "feature_weights" in content:
        content.setdefault("given", "total")  # what those weights were tuned for
    if isinstance(content.get("decoder"), str):
        content["decoder"] = {"name": content["decoder"]}
    if str(content.get("language_model")).startswith("."):  # a folder, from the file's own like the models
        content["language_model"] = str((Path(name).resolve().parent / content["language_model"]).resolve())
    return content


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
