"""Reading lines and sentence pairs. Only a line feed ends a line, so that line N is always line N."""

import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, TypeVar

from mmnmt.errors import MAX_LINE_CHARACTERS, UserError

Item = TypeVar("Item")

_UNDECODABLE = re.compile("[\ud800-\udfff]")
_QUOTED = re.compile(r'"(?:[^"]|"")*"')


def read_lines(path: Path | None, encoding: str = "utf-8", keep_long: bool = False) -> Iterator[str]:
    """Stream the lines of a file, gzipped if it is named `.gz`, or of standard input for `None`.

    A line past the limit is refused. With `keep_long` its beginning is given, still past the limit.
    """
    name = path or "standard input"
    number = 1
    chunk = MAX_LINE_CHARACTERS + 3  # room for a byte-order mark and CR LF
    try:
        with _open(path, encoding) as stream:
            while raw := stream.readline(chunk):
                line = raw.removesuffix("\n").removesuffix("\r").removeprefix("\ufeff")
                if _UNDECODABLE.search(line):
                    raise UnicodeError
                if number == 1 and not raw.endswith("\n") and raw.count("\r") > 1:
                    raise UserError(
                        f"{name} has carriage returns and no line feed: save it with LF line ends"
                    )
                if not keep_long:
                    check_line_length(line, f"{name}, line {number}")
                while len(raw) == chunk and not raw.endswith("\n"):
                    raw = stream.readline(chunk)
                yield line
                number += 1
    except UnicodeError:
        raise UserError(
            f"{name}, line {number}: not {encoding} text. "
            "Name its encoding with --encoding, such as shift_jis or utf-16"
        ) from None
    except LookupError:
        raise UserError(f"unknown --encoding {encoding}: try utf-8, utf-16 or shift_jis") from None
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from None


def _open(path: Path | None, encoding: str) -> IO[str]:
    if path is None:
        binary: IO[bytes] | gzip.GzipFile = io.open(sys.stdin.fileno(), "rb", closefd=False)  # noqa: SIM115, UP020
    else:
        binary = gzip.GzipFile(path) if path.suffix == ".gz" else path.open("rb")
    # Bad bytes pass as surrogates, so that the error can name their line.
    return io.TextIOWrapper(binary, encoding, errors="surrogateescape", newline="\n")


def check_line_length(line: str, where: str) -> None:
    if len(line) > MAX_LINE_CHARACTERS:
        raise UserError(
            f"{where}: over the limit of {MAX_LINE_CHARACTERS:,} characters. Put one sentence on each line"
        )


def read_pairs(
    paths: Sequence[Path], encoding: str = "utf-8", keep_long: bool = False
) -> Iterator[tuple[str, str]]:
    """Stream (source, target) from two aligned files or from one file of two tab-separated columns."""
    if len(paths) == 1:
        return _read_columns(paths[0], encoding, keep_long)
    if len(paths) != 2:
        raise UserError(f"expected a source and a target file, or one TSV file, got {len(paths)} files")
    if all(path.is_file() for path in paths):  # a pipe can be read only once
        check_aligned(paths, [sum(1 for _ in read_lines(path, encoding, keep_long)) for path in paths])
    return _read_side_by_side(paths, encoding, keep_long)


def check_aligned(names: Sequence[object], counts: Sequence[int]) -> None:
    if counts[0] != counts[1]:
        raise UserError(
            f"{names[0]} has {counts[0]} lines but {names[1]} has {counts[1]}: they must match line for line"
        )


def _read_side_by_side(paths: Sequence[Path], encoding: str, keep_long: bool) -> Iterator[tuple[str, str]]:
    sources, targets = (read_lines(path, encoding, keep_long) for path in paths)
    count = 0
    for count, source in enumerate(sources, 1):
        if (target := next(targets, None)) is None:
            check_aligned(paths, [count + sum(1 for _ in sources), count - 1])
        else:
            yield source, target
    check_aligned(paths, [count, count + sum(1 for _ in targets)])


def _read_columns(path: Path, encoding: str, keep_long: bool) -> Iterator[tuple[str, str]]:
    lines = read_lines(path, encoding, keep_long)
    first = list(islice(lines, 100))
    # Spreadsheets quote every cell, or those that hold quotes. Any other quoted cell is a quotation.
    all_quoted = len(first) > 1 and all(
        _QUOTED.fullmatch(cell) for line in first if line for cell in line.split("\t")
    )
    for number, line in enumerate(chain(first, lines), 1):
        columns = [
            cell[1:-1].replace('""', '"')
            if (all_quoted or '""' in cell) and _QUOTED.fullmatch(cell)
            else cell
            for cell in line.split("\t")
        ]
        if len(line) > MAX_LINE_CHARACTERS or not line.strip():
            yield line, line  # too long or blank as a whole
        elif len(columns) == 2:
            yield columns[0], columns[1]
        else:
            raise UserError(
                f"{path}, line {number}: expected 2 tab-separated columns, found {len(columns)}. "
                "Give one file of source<TAB>target rows, or two files"
            )


def chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk
