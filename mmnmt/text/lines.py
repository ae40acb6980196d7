"""Reading lines. Only a line feed ends a line, so that line N is always line N."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TextIO, TypeVar

from xopen import xopen

from mmnmt.errors import MAX_LINE_CHARACTERS, UserError
from mmnmt.files import can_reread, compression

Item = TypeVar("Item")

_UNDECODABLE = re.compile("[\ud800-\udfff]")
_CARRIAGE_RETURNS = re.compile("\r+")


def read_lines(path: Path | None, encoding: str = "utf-8", keep_long: bool = False) -> Iterator[str]:
    """Stream the lines of a file, which may be compressed, or of standard input for `None`.

    A line past the limit is refused. With `keep_long`, which is for training text, its beginning is given,
    still past the limit.
    """
    name = str(path or "standard input")
    try:
        start = os.lseek(0, 0, os.SEEK_CUR) if path is None and can_reread(None) else None
        with open(path or 0, "rb", closefd=path is not None) as file:
            if not file.peek(1):  # a terminal reports its end only once, and xopen would use that up
                if path and compression(path):
                    raise EOFError("the archive is empty")
                return
            # Bad bytes pass as surrogates, so that the error can name their line.
            with xopen(file, threads=0, encoding=encoding, errors="surrogateescape", newline="\n") as text:
                yield from _checked_lines(text, name, keep_long)
        if start is not None:  # standard input that comes from a file can then be read again
            os.lseek(0, start, os.SEEK_SET)
    except UserError:
        raise
    except LookupError:
        raise UserError(f"unknown --encoding {encoding}: try utf-8, utf-16 or shift_jis") from None
    except Exception as error:  # each decompressor has an error class of its own
        cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error}). Get a whole copy"
        raise UserError(f"cannot read {name}: {cause}") from None


def _checked_lines(text: TextIO, name: str, keep_long: bool) -> Iterator[str]:
    number = 1
    chunk = MAX_LINE_CHARACTERS + 3  # room for a byte-order mark and CR LF
    try:
        while raw := text.readline(chunk):
            is_cut = len(raw) == chunk and not raw.endswith("\n")
            line = (raw if is_cut else raw.rstrip("\r\n")).removeprefix("\ufeff")
            if _UNDECODABLE.search(line):
                raise UnicodeError
            # Training text has its other side to show whether a later line is really one.
            if "\r" in line and (number == 1 or not keep_long):
                allowed = 0 if number == 1 and not raw.endswith("\n") else 1
                if len(_CARRIAGE_RETURNS.findall(line.strip("\r"))) > allowed:
                    raise UserError(
                        f"{name}, line {number} has carriage returns with no line feed after them: "
                        "save the file with LF line ends, or remove them"
                    )
            if not keep_long:
                check_line_length(line, f"{name}, line {number}")
            while len(raw) == chunk and not raw.endswith("\n"):
                raw = text.readline(chunk)
            yield line
            number += 1
    except UnicodeError:
        raise UserError(
            f"{name}, line {number}: not {text.encoding} text. "
            "Name its encoding, such as utf-16 or shift_jis, with --encoding, or for a system's output "
            "with --translation_encoding. If that is its encoding, the file is damaged"
        ) from None


def check_line_length(line: str, where: str) -> None:
    if len(line) > MAX_LINE_CHARACTERS:
        raise UserError(
            f"{where}: over the limit of {MAX_LINE_CHARACTERS:,} characters. Put one sentence on each line"
        )


def check_aligned(names: Sequence[object], counts: Sequence[int]) -> None:
    if counts[0] != counts[1]:
        raise UserError(
            f"{names[0]} has {counts[0]} lines but {names[1]} has {counts[1]}: they must match line for line"
        )


def chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk
