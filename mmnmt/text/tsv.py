"""The rows of a TSV file. A spreadsheet's quoting is undone, and the quotation marks of dialogue are kept.

The csv module cannot do this: it does not tell which cells were quoted, and an unclosed quotation takes the
rest of the file with it.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from mmnmt.errors import MAX_LINE_CHARACTERS, UserError

Row = tuple[int, list[str]]  # the number of its first line, and its cells

_OPENED = r'"(?:[^"]+|"")*+'
_QUOTED = re.compile(rf'{_OPENED}"')
_CELL = re.compile(rf'\t({_OPENED}"(?=\t|\Z)|[^\t]*)')
_ENDS_INSIDE_CELL = re.compile(rf'(?:(?:{_OPENED}"|(?!")[^\t]*)\t)*+{_OPENED}')
_OTHER_QUOTATION_MARKS = tuple("「『“„«»‘")
# Signs of a spreadsheet must outnumber those against by this much, which leaves room for edits by hand.
_MAJORITY = 20


def read_rows(lines: Callable[[], Iterable[str]], name: object) -> Iterator[Row]:
    """The whole file is read once at the call, to see how it is quoted. An overlong line is one cell."""
    if _is_from_spreadsheet(_quoted_rows(lines()), name):
        return ((number, list(map(_unquoted, cells))) for number, cells in _quoted_rows(lines()))
    # No quotation looks like """Yes""", so such a cell is undone in any file.
    return (
        (number, [_unquoted(cell) if '""' in cell else cell for cell in _plain_cells(line)])
        for number, line in enumerate(lines(), 1)
    )


def _plain_cells(line: str) -> list[str]:
    return [line] if len(line) > MAX_LINE_CHARACTERS else line.split("\t")


def _unquoted(cell: str) -> str:
    if not _QUOTED.fullmatch(cell):
        return cell
    return re.sub("[\t\n]", " ", cell[1:-1].replace('""', '"'))


def _quoted_rows(lines: Iterable[str]) -> Iterator[Row]:
    """Rows whose quoted cells may hold tabs and line breaks. The cells keep their quotes."""
    unread = enumerate(lines, 1)
    for number, record in unread:
        if '"' not in record or len(record) > MAX_LINE_CHARACTERS:
            yield number, _plain_cells(record)
            continue
        while _ENDS_INSIDE_CELL.fullmatch(record) and (following := next(unread, None)):
            record += "\n" + following[1]
            if len(record) > MAX_LINE_CHARACTERS:
                break
        cells = _CELL.findall("\t" + record)
        if any("\n" in cell and not _QUOTED.fullmatch(cell) for cell in cells):  # it was never closed
            yield from enumerate(map(_plain_cells, record.split("\n")), number)
        else:
            yield number, cells


def _is_from_spreadsheet(rows: Iterable[Row], name: object) -> bool:
    """A spreadsheet quotes all text, or just the cells that need it. For Excel, a comma is enough."""
    seen: Counter[str] = Counter()
    for _, cells in rows:
        seen.update(_quoting(cell, cells) for cell in cells if cell.strip('" '))
    quoted = seen["escaped"] + seen["quoted comma"] + seen["quotation"]
    if quoted > 2 and quoted > _MAJORITY * (seen["bare"] + seen["bare comma"] + seen["stray quote"]):
        return True
    against = seen["quotation"] + seen["stray quote"] + (seen["bare comma"] if seen["quoted comma"] else 0)
    if seen["escaped"] + seen["quoted comma"] > _MAJORITY * against:
        return True
    if seen["escaped"] and seen["quoted comma"] > against:
        raise UserError(
            f"{name} mixes a spreadsheet's quoting with plain text, so its quotation marks are ambiguous: "
            "save all of it in one way, or give a source and a target file"
        )
    return False


def _quoting(cell: str, row: list[str]) -> str:
    """What one cell tells about how its file was written."""
    if not _QUOTED.fullmatch(cell):
        if '"' in cell:
            return "stray quote"
        if not any(map(str.isalpha, cell)):
            return "number"
        return "bare comma" if "," in cell else "bare"
    if len(row) == 1:  # it may be a quotation that opens in one column and closes in the next
        return "stray quote"
    if "\t" in cell and "\n" in cell:  # it may be one that opens in one row and closes in the next
        return "several rows"
    if re.search('["\t\n]', cell[1:-1]):
        return "escaped"
    is_speech = any(other.startswith(_OTHER_QUOTATION_MARKS) for other in row)
    return "quoted comma" if re.search("[,;]", cell) and not is_speech else "quotation"
