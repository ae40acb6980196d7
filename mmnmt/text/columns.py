"""Which columns of a table hold the source and the target, and whether it has a header."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import tee

from langcodes import Language, tag_is_valid
from langcodes.registry_parser import parse_registry

from mmnmt.errors import MAX_LINE_CHARACTERS, UserError
from mmnmt.text.tsv import Row

Columns = Sequence[int | str]  # the source's and the target's: numbers from 1, or names in the header

_SIDES = ("source", "target")
_SIDE_NAMES = {
    **dict.fromkeys(["source", "src", "original", "input", "sentence1", "text1", "原文"], "source"),
    **dict.fromkeys(["target", "tgt", "trg", "output", "sentence2", "text2", "訳文"], "target"),
    **dict.fromkeys(["translation", "translated", "reference", "ref"], "target"),
}
_FILLERS = {"", "text", "sentence", "sentences", "segment", "phrase", "simplified", "traditional"}
# The registry has English names only.
_OTHER_LANGUAGE_NAMES = {
    "ar": "العربية",
    "de": "deutsch",
    "el": "greek ελληνικά",
    "en": "英語 英文 英语 영어 englisch anglais inglés inglês inglese английский",
    "es": "español",
    "fa": "farsi فارسی",
    "fr": "français",
    "it": "italiano",
    "ja": "jp 日本語 和文",
    "ko": "한국어",
    "nl": "nederlands",
    "pl": "polski",
    "pt": "português",
    "ru": "русский",
    "th": "ไทย",
    "tr": "türkçe",
    "zh": "cn 中文",
}
_ADVICE = "Choose the source and the target with --columns, by number or by name"


def select_pairs(
    rows: Iterator[Row], name: object, languages: Sequence[str], columns: Columns | None
) -> Iterator[tuple[str, str]]:
    """(source, target) for each row but the header. The first row with two cells of text sets the columns."""
    rows, ahead = tee(rows)
    first = next((cells for _, cells in ahead if sum(bool(cell.strip()) for cell in cells) > 1), [])
    del ahead  # or tee would keep every row for it
    labels = [_label(cell, languages) for cell in first]
    if first and columns:
        source, target = _given_columns(first, columns, name)
        found = labels[source], labels[target]
        if _are_labels(found) and found[::-1] in (_SIDES, tuple(languages)):
            raise UserError(f"{name} has {first[source]} where --columns puts the source: swap the two")
        is_named = not all(str(column).isdecimal() for column in columns)
        has_header = is_named or _are_labels(found) or "id" in map(str.casefold, first)
    else:
        named = _named_columns(first, labels, languages, name)
        (source, target), has_header = named or (0, 1), bool(named)
    width = len(first) if first and (columns or has_header) else 2

    for number, cells in rows:
        if len(cells[0]) > MAX_LINE_CHARACTERS or not any(map(str.strip, cells)):
            yield cells[0], cells[0]  # too long or blank as a whole
        elif len(cells) <= max(source, target) or any(map(str.strip, cells[width:])):
            advice = _ADVICE if len(cells) > 1 else "Give one file of source<TAB>target rows, or two files"
            raise UserError(
                f"{name}, line {number}: expected {width} tab-separated columns, found {len(cells)}. {advice}"
            )
        elif not has_header or (cells[source], cells[target]) != (first[source], first[target]):
            yield cells[source], cells[target]
        elif cells[: _text_width(first)] != first[: _text_width(first)]:  # joined files repeat their header
            raise UserError(f"{name}, line {number}: {cells[source]} recurs, so it is no heading. {_ADVICE}")


def _text_width(cells: Sequence[str]) -> int:
    return max((index for index, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _given_columns(first: list[str], columns: Columns, name: object) -> list[int]:
    """Indices for --columns. A column goes by its number, or by a heading that no other has."""
    headings = [cell.strip().casefold() for cell in first]
    indices = {heading: index for index, heading in enumerate(headings) if headings.count(heading) == 1}
    indices |= {str(index + 1): index for index in range(len(first))}
    found = [indices.get(str(column).strip().casefold(), -1) for column in columns]
    if len(found) != 2 or found[0] == found[1] or -1 in found:
        raise UserError(
            f"{name} has no two columns {' and '.join(map(str, columns))}: its first row is "
            f"{' | '.join(first)[:200]}. --columns takes numbers from 1 or names in the header, and holds "
            "for every TSV file: give one with other columns as a source and a target file"
        )
    return found


def _named_columns(
    first: list[str], labels: list[str | None], languages: Sequence[str], name: object
) -> tuple[int, int] | None:
    """Indices by the header, or `None` if the first row is not one."""
    # Languages come first, since a column called `source` may tell where a row is from.
    source, target = (
        [index for index, label in enumerate(labels) if label == language]
        or [index for index, label in enumerate(labels) if label == side]
        for language, side in zip(languages, _SIDES, strict=True)
    )
    if len(source) == len(target) == 1 and source != target:
        return source[0], target[0]
    if _text_width(first) == 2 and source == target == [0, 1]:  # two varieties of one language
        return 0, 1
    if _text_width(first) == 2 and _are_labels(labels[:2]):
        raise UserError(
            f"{name} has the header {first[0]} and {first[1]}, but the languages are "
            f"{languages[0]} and {languages[1]}. {_ADVICE}"
        )
    return None


def _are_labels(labels: Sequence[str | None]) -> bool:
    """`日本語` beside `Japanese` is a translation."""
    return all(labels) and labels[0] != labels[1]


def _label(cell: str, languages: Sequence[str]) -> str | None:
    """The language code or the side that a heading names, as `English (US)`, `ja_JP` and `src_text` do."""
    heading = re.sub(r"\(.*\)", "", cell).strip().casefold()
    words = [word for word in re.split(r"[\s_-]", heading) if word not in _FILLERS]
    rest = [word for word in words if word not in _SIDE_NAMES]
    if not rest:
        return _SIDE_NAMES[words[-1]] if words else None
    if not rest[0].isalpha() or (len(rest) > 1 and " " in heading):
        return None
    # Most words of three letters are the code of some language, so only the pair's own two count.
    if len(rest[0]) == 3 and rest[0].isascii() and tag_is_valid(rest[0]):
        code = Language.get(rest[0]).language or ""
        if code in languages:
            return code
    code = _language_names().get(rest[0], "")
    return code if len(code) == 2 or code in languages else None


@cache
def _language_names() -> dict[str, str]:
    """Codes by name, and by themselves."""
    codes = {name: code for code, names in _OTHER_LANGUAGE_NAMES.items() for name in names.split()}
    for entry in parse_registry():
        if entry.get("Type") == "language" and "Deprecated" not in entry:
            for name in [entry["Subtag"], *entry["Description"]]:
                codes.setdefault(name.partition(" (")[0].casefold(), entry["Subtag"])
    return codes
