"""The pretrained models that members are fine-tuned from."""

import re
from pathlib import Path

from filelock import FileLock

from mmnmt.experiment.store import fingerprint, sha256
from mmnmt.log import log


def is_pretrained(name: str, beside_config: Path) -> bool:
    """A checkpoint, a model's folder or a hub's owner/name. A mistyped path must not pass for the last."""
    path = beside_config / name
    if path.suffix == ".ckpt" or (path / "config.json").is_file():
        return True
    owner = re.fullmatch(r"([\w-][\w.-]*)/[\w.-]+", name)
    if not owner or owner[1] == "configs" or path.suffix in (".yaml", ".yml"):
        return False
    return not any((folder / owner[1]).is_dir() for folder in (beside_config, Path()))


def starting_checkpoint(name: str, languages: tuple[str, str], beside_config: Path, out: Path) -> Path:
    """A name is imported once, so a rerun needs no network. A folder is imported again when it changes."""
    path = beside_config / name
    if path.suffix == ".ckpt":
        return path
    files = sorted(file for file in path.glob("*") if file.is_file())
    checkpoint = out / "pretrained" / f"{path.name}-{fingerprint(name, languages, *map(sha256, files))}.ckpt"
    checkpoint.parent.mkdir(exist_ok=True)
    with FileLock(checkpoint.with_suffix(".lock")):
        if not checkpoint.exists():
            from mmnmt.pretrained.importing import import_model

            log.info(f"importing {name}")
            import_model(str(path) if files else name, *languages, checkpoint)
    return checkpoint
