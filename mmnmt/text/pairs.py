"""Sentence pairs, from any number of corpora. A corpus is a source and a target file, or one TSV file."""

import weakref
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, groupby, islice, pairwise, zip_longest
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from mmnmt.errors import UserError
from mmnmt.files import compression
from mmnmt.text.columns import Columns, select_pairs
from mmnmt.text.languages import language_code, refuse_swapped
from mmnmt.text.lines import check_aligned, read_lines
from mmnmt.text.tsv import read_rows

Pair = tuple[str, str]
# Files in order, as in [a.tsv, b.ja, b.en]. An inner list keeps its files apart from the others.
Corpora = Sequence[str | Path | Sequence[str | Path]]

_HEAD = 100  # lines that show whether a file has columns, and what its script is


def read_corpora(
    corpora: Corpora,
    encoding: str = "utf-8",
    keep_long: bool = False,
    *,
    languages: Sequence[str] | None = None,
    columns: Columns | None = None,
) -> Iterator[Pair]:
    """Stream (source, target) from each corpus in turn. How the files fit together is checked at the call.

    Args:
        corpora: The files.
        encoding: Of every file.
        keep_long: As for `read_lines`.
        languages: The source's and the target's code. Without them, a header's languages are taken in order.
        columns: The source's and the target's column in TSV files.
    """
    streams = []
    for group in _groups(corpora):
        for files in _sort_into_corpora([_File(path, encoding, keep_long) for path in group]):
            if len(files) == 2:
                pairs = _side_by_side(*files)
            else:
                (table,) = files
                table.keep_copy()
                codes = languages and list(map(language_code, languages))
                pairs = select_pairs(read_rows(table.lines, table.path), table.path, codes, columns)
            streams.append(_unswapped(pairs, languages, files) if languages else pairs)
    if not streams:
        raise UserError("no corpus was given: name a source and a target file, or a TSV file")
    return chain.from_iterable(streams)


def read_pairs(paths: Sequence[Path], encodings: Sequence[str], languages: Sequence[str]) -> Iterator[Pair]:
    """Stream (source, target) from two files that are known to be a source and its target."""
    source, target = files = [_File(*file, keep_long=False) for file in zip(paths, encodings, strict=True)]
    for file in files:
        if file.is_named_tsv or (source.has_columns and target.has_columns):
            raise UserError(
                f"{file.path} is a TSV file, where one sentence a line is needed: "
                "give each side alone, as `cut -f 1` and `cut -f 2` make them"
            )
    return _unswapped(_side_by_side(source, target), languages, files)


def corpus_files(corpora: Corpora) -> list[Path]:
    return list(chain.from_iterable(_groups(corpora)))


def _groups(corpora: Corpora) -> Iterator[list[Path]]:
    """Each inner list, and each run of files between them."""
    loose: list[Path] = []
    for item in corpora:
        if isinstance(item, str | Path):
            loose.append(Path(item))
        else:
            yield from (loose, list(map(Path, item)))
            loose = []
    yield loose


class _File:
    """A file that can be looked into before it is read, even if it is a pipe."""

    def __init__(self, path: Path, encoding: str, keep_long: bool) -> None:
        self.path = path
        self._open = partial(read_lines, path, encoding, keep_long)
        lines = self._open()
        head = list(islice(lines, _HEAD))
        self._pipe = None if path.is_file() else chain(head, lines)
        self._copy: IO[str] | None = None
        tabbed = ["\t" in line.strip() for line in head if line.strip()]
        self.has_columns = 2 * sum(tabbed) > len(tabbed)
        self.is_named_tsv = Path(path.stem if compression(path) else path).suffix.lower() == ".tsv"

    def keep_copy(self) -> None:
        """Let a pipe be read more than once."""
        if self._pipe:
            self._copy = TemporaryFile("w+", encoding="utf-8", newline="\n")  # noqa: SIM115
            weakref.finalize(self, self._copy.close)
            self._copy.writelines(line + "\n" for line in self._pipe)
            self._pipe = None

    def lines(self) -> Iterator[str]:
        if self._copy:
            self._copy.seek(0)
            yield from (line[:-1] for line in self._copy)
        else:
            yield from self._pipe or self._open()

    def count_lines(self) -> int:
        self.keep_copy()
        return sum(1 for _ in self.lines())


def _sort_into_corpora(files: list[_File]) -> Iterator[list[_File]]:
    """A TSV file stands alone, and the others go in twos."""
    for one, other in pairwise(files):
        are_unnamed_tables = all(file.has_columns and not file.is_named_tsv for file in (one, other))
        if are_unnamed_tables and one.count_lines() == other.count_lines():
            raise UserError(
                f"{one.path} and {other.path} could be two TSV corpora, or the two sides of one. Give each "
                "TSV file an option of its own or a name in .tsv, or else remove the tabs"
            )
    for is_table, run in groupby(
        files, lambda file: file.is_named_tsv or file.has_columns or len(files) == 1
    ):
        alike, size = list(run), 1 if is_table else 2
        if len(alike) % size:
            names = ", ".join(str(file.path) for file in files)
            raise UserError(
                f"{alike[-1].path} has no file to pair with among {names}: "
                "give each corpus as a source and a target file without tabs, or as one TSV file"
            )
        yield from (alike[start : start + size] for start in range(0, len(alike), size))


def _unswapped(pairs: Iterator[Pair], languages: Sequence[str], files: Sequence[_File]) -> Iterator[Pair]:
    head = list(islice(pairs, _HEAD))
    refuse_swapped(head, languages[0], languages[1], " and ".join(str(file.path) for file in files))
    return chain(head, pairs)


def _side_by_side(source: _File, target: _File) -> Iterator[Pair]:
    def pairs() -> Iterator[Pair]:
        counts, text_ends = [0, 0], [0, 0]
        for number, lines in enumerate(zip_longest(source.lines(), target.lines()), 1):
            for side, line in enumerate(lines):
                if line is not None:
                    counts[side] = number
                    text_ends[side] = number if line.strip() else text_ends[side]
            if None not in lines:
                yield lines
        if text_ends[0] != text_ends[1]:  # otherwise only the blank lines at their ends can differ
            check_aligned([source.path, target.path], counts)

    if source.path.is_file() and target.path.is_file():  # pipes are checked as they are read
        for _ in pairs():
            pass
    return pairs()
