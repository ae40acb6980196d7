"""Stored files: written whole or not at all, and refused with a cause when they cannot be read."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import yaml

from mmnmt.errors import UserError


def draft_path(path: Path) -> Path:
    """A hidden neighbour of `path`: on the same file system, so that renaming it is atomic."""
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")


@contextmanager
def write_whole(path: Path) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only if the block ends without an error."""
    if path.exists() and not path.is_file():  # a pipe or /dev/null must not be replaced
        with path.open("wb") as stream:
            yield stream
        return
    target = path.resolve()
    draft = draft_path(target)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from error
    try:
        if target.exists():
            shutil.copymode(target, draft)
        with draft.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read_yaml(path: str | Path) -> Any:
    try:
        return yaml.safe_load(Path(path).read_bytes())
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from None


def check_format(what: str, found: object, newest: int) -> None:
    """Refuse a stored file whose format this release does not know. It knows every earlier one."""
    if found not in range(1, newest + 1):
        raise UserError(
            f"{what} has format version {found!r}, but this mmnmt reads versions up to {newest}: upgrade mmnmt"
        )


def remove_drafts(path: Path) -> None:
    """Delete what killed writers of `path` left behind."""
    for draft in path.parent.glob(f".{path.name}.*.partial"):
        draft.unlink(missing_ok=True)
