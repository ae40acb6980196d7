"""Held-out sentences that also occur in training, and so flatter the scores."""

from collections import Counter
from collections.abc import Iterable

from mmnmt.text.characters import fold, is_blank
from mmnmt.text.pairs import Pair


class Overlap:
    """Counts the held-out sources and pairs that training has, in any case and spacing."""

    def __init__(self, held_out: Iterable[Pair]) -> None:
        self._unseen_pairs = Counter((_key(s), _key(t)) for s, t in held_out if not is_blank(s))
        self._unseen_sources = Counter(source for source, _ in self._unseen_pairs.elements())
        self.sources = self.pairs = 0

    def add_training_pair(self, pair: Pair) -> None:
        if (source := _key(pair[0])) in self._unseen_sources:
            self.sources += self._unseen_sources[source]
            self._unseen_sources[source] = 0
            self.pairs += self._unseen_pairs.pop((source, _key(pair[1])), 0)


def _key(text: str) -> str:
    return "".join(fold(text).casefold().split())
