"""Moses n-best lines: `id ||| text ||| name= value ... ||| total`, with any further fields."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from mmnmt.errors import UserError
from mmnmt.text.lines import read_lines

# Three or more bars gain a backslash before each bar after the first: `|||` is `|\|\|`. Bars that
# backslashes already part gain one more, which keeps the escape reversible.
_BARS = re.compile(r"\|(?:\\*\|){2,}")
_ESCAPED_BARS = re.compile(r"\|(?:\\+\|){2,}")
_FIELD_BREAK = re.compile(r" ?\|\|\| ?")


@dataclass(frozen=True)
class NbestEntry:
    line: int
    text: str
    features: Mapping[str, float]  # those with one value
    total: float
    # A line that was read keeps what stood between its text and its total, and after its total.
    given: tuple[str, ...] = field(default=(), compare=False)
    trailing: tuple[str, ...] = field(default=(), compare=False)

    def format(self) -> str:
        text = _BARS.sub(lambda bars: "|" + bars[0][1:].replace("|", "\\|"), self.text)
        middle = self.given or [_format_features(self.features)]
        return " ||| ".join([str(self.line), text, *middle, f"{self.total:.8g}", *self.trailing])

    def rescored(self, total: float, features: Mapping[str, float]) -> "NbestEntry":
        """A copy with a new total, and those of the features that it lacks."""
        new = {name: value for name, value in features.items() if name not in self.features}
        given = self.given and (
            *self.given[:-1],
            f"{self.given[-1].rstrip()} {_format_features(new)}".strip(),
        )
        return replace(self, features={**self.features, **new}, total=total, given=given)

    @classmethod
    def parse(cls, row: str) -> "NbestEntry":
        fields = _FIELD_BREAK.split(row)
        # Marian puts further fields before the features, and Moses after the total.
        place = max((index for index in range(3, len(fields)) if _is_number(fields[index])), default=0)
        if not place or not fields[0].strip().isdecimal():
            raise UserError(f"expected `id ||| text ||| name= value ... ||| total`, got {row[:80]!r}")
        return cls(
            int(fields[0]),
            _ESCAPED_BARS.sub(lambda bars: bars[0].replace("\\|", "|"), fields[1]),
            _parse_features(fields[place - 1]),
            float(fields[place]),
            tuple(fields[2:place]),
            tuple(fields[place + 1 :]),
        )


def read_nbest(
    path: Path | None, source_lines: int, first_id: int | None = None, encoding: str = "utf-8"
) -> list[list[NbestEntry]]:
    """Each source line's entries. Unless `first_id` is given, the ids must be exactly 0, 1, 2 and so on."""
    name = path or "standard input"
    by_id: dict[int, list[NbestEntry]] = {}
    for number, row in enumerate(read_lines(path, encoding), 1):
        try:
            if row.strip():
                entry = NbestEntry.parse(row)
                by_id.setdefault(entry.line, []).append(entry)
        except UserError as error:
            raise UserError(f"{name}, line {number}: {error}") from None
    expected = range(first_id or 0, (first_id or 0) + source_lines)
    if by_id.keys() - expected or (len(by_id) < source_lines and (first_id is None or not by_id)):
        found = f"{len(by_id)} ids, from {min(by_id)} to {max(by_id)}" if by_id else "no entries"
        raise UserError(
            f"{name} has {found}, but the source's {source_lines} lines would be {expected.start} to "
            f"{expected.stop - 1}. If they belong together, give the first line's id with --first_id"
        )
    return [by_id.get(line, []) for line in expected]


def _parse_features(text: str) -> dict[str, float]:
    values: dict[str, list[float]] = {}
    current: list[float] = []
    for word in text.replace("=", "= ").split():
        if _is_number(word):
            current.append(float(word))
        else:
            current = values.setdefault(word.rstrip("=:"), [])
    return {name: numbers[0] for name, numbers in values.items() if len(numbers) == 1}


def _format_features(features: Mapping[str, float]) -> str:
    return " ".join(f"{name}= {value:.8g}" for name, value in features.items())


def _is_number(text: str) -> bool:
    try:
        return not math.isnan(float(text))
    except ValueError:
        return False
