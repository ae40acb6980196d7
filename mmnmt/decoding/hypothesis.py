"""What goes into a decoder, and what comes out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from mmnmt.text.nbest import NbestEntry


@dataclass(frozen=True)
class Source:
    text: str
    line: int  # from 0; it also seeds the line's samples
    candidates: Sequence["Hypothesis"] = ()  # translations made elsewhere, to be scored


@dataclass(frozen=True)
class Hypothesis:
    text: str
    tokens: tuple[int, ...] = ()  # the generator's subword ids in reading order, without EOS
    log_probability: float = 0.0  # under the generator, EOS included
    features: dict[str, float] = field(default_factory=dict)
    total: float = 0.0  # what the list is ranked by
    entry: NbestEntry | None = field(default=None, repr=False)  # the n-best line that it was read from

    @property
    def length(self) -> int:
        """T in the length formulas. It counts each sentence's EOS."""
        return int(self.features.get("length", len(self.tokens) + 1))

    def rescored(self, total: float, features: Mapping[str, float]) -> "Hypothesis":
        """A copy with a new total and further features."""
        features = {**self.features, **features}
        return Hypothesis(self.text, self.tokens, self.log_probability, features, total, self.entry)

    def respelt(self, tokens: Sequence[int], length: int = 0) -> "Hypothesis":
        """A copy in another vocabulary's subwords."""
        features = self.features | {"length": length or len(tokens) + 1}
        return replace(self, tokens=tuple(tokens), features=features)


def best_first(hypotheses: Iterable[Hypothesis]) -> list[Hypothesis]:
    """Ties keep their order."""
    return sorted(hypotheses, key=lambda hypothesis: -hypothesis.total)


def first_distinct(hypotheses: Iterable[Hypothesis], count: int | None = None) -> list[Hypothesis]:
    """Different subwords can spell one text. It is listed once, with its best score."""
    by_text: dict[str, Hypothesis] = {}
    for hypothesis in hypotheses:
        by_text.setdefault(hypothesis.text, hypothesis)
        if len(by_text) == count:
            break
    return list(by_text.values())
