"""Moses n-best lines: `id ||| text ||| name= value ... ||| total`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from mmnmt.errors import UserError

# Three or more bars gain a backslash before each bar after the first: `|||` is `|\|\|`. Bars that
# backslashes already part gain one more, which keeps the escape reversible.
_BARS = re.compile(r"\|(?:\\*\|){2,}")
_ESCAPED_BARS = re.compile(r"\|(?:\\+\|){2,}")
_FIELD_BREAK = re.compile(r" ?\|\|\| ?")


@dataclass(frozen=True)
class NbestEntry:
    line: int
    text: str
    features: Mapping[str, float]
    total: float

    def format(self) -> str:
        text = _BARS.sub(lambda bars: "|" + bars[0][1:].replace("|", "\\|"), self.text)
        features = " ".join(f"{name}= {_number(value)}" for name, value in self.features.items())
        return f"{self.line} ||| {text} ||| {features} ||| {_number(self.total)}"

    @classmethod
    def parse(cls, row: str) -> "NbestEntry":
        try:
            line, text, *_, features, total = _FIELD_BREAK.split(row)
            words = features.split()
            return cls(
                int(line),
                _ESCAPED_BARS.sub(lambda bars: bars[0].replace("\\|", "|"), text),
                {
                    name.removesuffix("="): float(value)
                    for name, value in zip(words[::2], words[1::2], strict=True)
                },
                float(total),
            )
        except ValueError:
            raise UserError(
                f"expected `id ||| text ||| name= value ... ||| total`, got {row[:80]!r}"
            ) from None


def _number(value: float) -> str:
    return f"{value:.8g}"
