"""Stored files: written whole or not at all, and refused with a cause when they cannot be read."""

import os
import re
import secrets
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import is_zipfile

import yaml
from xopen import xopen

from mmnmt.errors import UserError


def compression(path: Path) -> str | None:
    """The format that a file's name asks for."""
    return path.suffix[1:] if path.suffix in (".gz", ".bz2", ".xz", ".zst") else None


def is_stream(path: Path) -> bool:
    """Whether `path` is written in place: a pipe, a device, or an open file's alias like /dev/stdout."""
    return _descriptor_link(path) is not None or (path.exists() and not path.is_file())


def _descriptor_link(path: Path) -> Path | None:
    """The entry in /dev/fd or /proc/PID/fd that `path` leads through, if any."""
    path = path.parent.resolve() / path.name
    if re.fullmatch(r"/(dev|proc/\d+(/task/\d+)?)/fd/\d+", str(path)):
        return path
    leads_on = path.is_symlink() and path.exists()  # a loop of links does not exist
    return _descriptor_link(path.parent / path.readlink()) if leads_on else None


def _open_stream(path: Path) -> BinaryIO:
    link = _descriptor_link(path)
    if link and link.parent == Path("/dev/fd").resolve():
        # Opening it again would lose the position that the shell shares with other commands.
        os.write(int(link.name), b"")  # fails unless it is open for writing
        return open(int(link.name), "wb", closefd=False)
    return path.open("ab")


@contextmanager
def write_whole(path: Path) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only if the block ends without an error. A stream is added to."""
    with ExitStack() as stack:
        try:
            file = stack.enter_context(_open_stream(path) if is_stream(path) else _draft_of(path.resolve()))
        except OSError as error:
            raise UserError(f"cannot write {path}: {error.strerror}") from error
        yield file


@contextmanager
def _draft_of(path: Path) -> Iterator[BinaryIO]:
    """A hidden neighbour of `path`: on the same file system, so that renaming it is atomic."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with draft.open("wb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def write_output(path: Path) -> Iterator[BinaryIO]:
    """`write_whole` for a command's text, which is compressed if its name says so."""
    if not is_stream(path) and is_zipfile(path):
        raise UserError(f"{path} is a checkpoint, and this command writes text: name another file")
    with write_whole(path) as file:
        kind = compression(path)
        with xopen(file, "wb", threads=0, format=kind) if kind else nullcontext(file) as stream:
            yield stream


def refuse_to_overwrite(output: Path | None, inputs: Sequence[Path | None]) -> None:
    """`None` is standard output, and among the inputs it is standard input."""
    if output and output.is_dir():
        raise UserError(f"{output} is a folder: name a file to write")
    if output and not output.exists():
        return
    written = output.stat() if output else os.fstat(1)
    for path in filter(can_reread, inputs):  # a terminal is rightly both
        if os.path.samestat(written, path.stat() if path else os.fstat(0)):
            name = output or f"standard output goes to {path or 'a file'}, which"
            raise UserError(f"{name} is also an input, and would be written to: name another file")


def can_reread(path: Path | None) -> bool:
    """Whether it is a file, and not a pipe or a terminal. `None` is standard input."""
    return path.is_file() if path else stat.S_ISREG(os.fstat(0).st_mode)


def read_yaml(path: str | Path) -> Any:
    try:
        return yaml.safe_load(Path(path).read_bytes())
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from None


def check_format(what: str, found: object, newest: int) -> None:
    """Refuse a stored file whose format this release does not know. It knows every earlier one."""
    if found not in range(1, newest + 1):
        raise UserError(
            f"{what} has format version {found!r}, but this mmnmt reads versions up to {newest}: "
            "upgrade mmnmt"
        )


def remove_drafts(path: Path) -> None:
    """Delete what killed writers of `path` left behind."""
    for draft in path.parent.glob(f".{path.name}.*.partial"):
        draft.unlink(missing_ok=True)
