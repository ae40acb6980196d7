"""What goes into a decoder, and what comes out."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Source:
    text: str
    line: int  # from 0; it also seeds the line's samples


@dataclass(frozen=True)
class Hypothesis:
    text: str
    tokens: tuple[int, ...]  # the generator's subword ids in reading order, without EOS
    log_probability: float  # under the generator, EOS included
    features: Mapping[str, float]
    total: float  # what the list is ranked by

    @property
    def length(self) -> int:
        """T in the length formulas. It counts EOS."""
        return len(self.tokens) + 1

    def rescored(self, total: float, features: Mapping[str, float]) -> "Hypothesis":
        """A copy with a new total and further features."""
        return replace(self, total=total, features={**self.features, **features})


def best_first(hypotheses: Iterable[Hypothesis]) -> list[Hypothesis]:
    """Ties keep their order."""
    return sorted(hypotheses, key=lambda hypothesis: -hypothesis.total)
