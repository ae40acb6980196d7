"""Sentence pairs, from any number of corpora. A corpus is a source and a target file, or one TSV file."""

import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, groupby, islice, pairwise, zip_longest
from pathlib import Path
from tempfile import TemporaryFile

from mmnmt.errors import UserError
from mmnmt.files import can_reread, compression
from mmnmt.text.columns import Columns, select_pairs
from mmnmt.text.languages import language_code, refuse_swapped
from mmnmt.text.lines import check_aligned, chunks, read_lines
from mmnmt.text.tsv import read_rows

Pair = tuple[str, str]
# Files in order, as in [a.tsv, b.ja, b.en]. An inner list keeps its files apart from the others.
Corpora = Sequence[str | Path | Sequence[str | Path]]
_Lines = Callable[[], Iterator[str]]  # a file's lines, from the start at each call

_HEAD = 100  # lines that show whether a file has columns, and what its script is


def read_corpora(
    corpora: Corpora,
    encoding: str = "utf-8",
    keep_long: bool = False,
    *,
    languages: Sequence[str],
    columns: Columns | None = None,
) -> Iterator[Pair]:
    """Stream (source, target) from each corpus in turn. How the files fit together is checked at the call.

    Args:
        corpora: The files.
        encoding: Of every file.
        keep_long: As for `read_lines`.
        languages: The source's and the target's code.
        columns: The source's and the target's column in TSV files.
    """
    codes = list(map(language_code, languages))
    streams = []
    for group in _groups(corpora):
        lines = {path: _rereadable(path, encoding, keep_long) for path in group}
        for paths in _sort_into_corpora(group, lines):
            if len(paths) == 2:
                for _ in _side_by_side(paths, [lines[path]() for path in paths]):
                    pass  # unequal files are refused before any work
                pairs = _side_by_side(paths, [lines[path]() for path in paths])
            else:
                pairs = select_pairs(read_rows(lines[paths[0]], paths[0]), paths[0], codes, columns)
            streams.append(_unswapped(pairs, languages, paths))
    if not streams:
        raise UserError("no corpus was given: name a source and a target file, or a TSV file")
    return chain.from_iterable(streams)


def read_pairs(paths: Sequence[Path], encodings: Sequence[str], languages: Sequence[str]) -> Iterator[Pair]:
    """Stream (source, target) from a source and a target file, which are checked as they are read."""
    sides = list(map(read_lines, paths, encodings))
    heads = [list(islice(side, _HEAD)) for side in sides]
    for path in paths:
        if _is_named_tsv(path) or all(map(_has_columns, heads)):
            raise UserError(
                f"{path} is a TSV file, where one sentence a line is needed: "
                "give each side alone, as `cut -f 1` and `cut -f 2` make them"
            )
    return _unswapped(_side_by_side(paths, list(map(chain, heads, sides))), languages, paths)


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


def _rereadable(path: Path, encoding: str, keep_long: bool) -> _Lines:
    """A pipe can be read only once, so its lines are kept in a temporary file."""
    if can_reread(path):
        return partial(read_lines, path, encoding, keep_long)
    unread = read_lines(path, encoding, keep_long)
    copy = TemporaryFile("w+", encoding="utf-8", newline="\n")  # noqa: SIM115
    weakref.finalize(unread, copy.close)

    def lines() -> Iterator[str]:
        copy.seek(0)
        yield from (line[:-1] for line in copy)
        for line in unread:  # only on demand, since one program may be feeding both sides in turn
            copy.write(line + "\n")
            yield line

    return lines


def _is_named_tsv(path: Path) -> bool:
    return Path(path.stem if compression(path) else path).suffix.lower() == ".tsv"


def _has_columns(lines: Iterable[str]) -> bool:
    tabbed = ["\t" in line.strip() for line in islice(lines, _HEAD) if line.strip()]
    return 2 * sum(tabbed) > len(tabbed)


def _sort_into_corpora(paths: list[Path], lines: Mapping[Path, _Lines]) -> Iterator[list[Path]]:
    """A TSV file stands alone, and the others go in twos."""
    tabbed = {path for path in paths if not _is_named_tsv(path) and _has_columns(lines[path]())}
    for one, other in pairwise(paths):
        if {one, other} <= tabbed and sum(1 for _ in lines[one]()) == sum(1 for _ in lines[other]()):
            raise UserError(
                f"{one} and {other} could be two TSV corpora, or the two sides of one. Give each "
                "TSV file an option of its own or a name in .tsv, or else remove the tabs"
            )
    tables = {path for path in paths if _is_named_tsv(path) or path in tabbed or len(paths) == 1}
    for is_table, run in groupby(paths, lambda path: path in tables):
        for corpus in chunks(run, 1 if is_table else 2):
            if len(corpus) == 1 and not is_table:
                raise UserError(
                    f"{corpus[0]} has no file to pair with among {', '.join(map(str, paths))}: "
                    "give each corpus as a source and a target file without tabs, or as one TSV file"
                )
            yield corpus


def _unswapped(pairs: Iterator[Pair], languages: Sequence[str], paths: Sequence[Path]) -> Iterator[Pair]:
    head = list(islice(pairs, _HEAD))
    refuse_swapped(head, languages[0], languages[1], " and ".join(map(str, paths)))
    return chain(head, pairs)


def _side_by_side(paths: Sequence[Path], sides: Sequence[Iterable[str]]) -> Iterator[Pair]:
    counts, text_ends = [0, 0], [0, 0]
    for number, lines in enumerate(zip_longest(sides[0], sides[1]), 1):
        for side, line in enumerate(lines):
            if line is not None:
                counts[side] = number
                text_ends[side] = number if line.strip() else text_ends[side]
        if None not in lines:
            yield lines
    if text_ends[0] != text_ends[1]:  # otherwise only the blank lines at their ends can differ
        check_aligned(paths, counts)
