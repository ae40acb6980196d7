"""The statistics of sacreBLEU, counted in bulk. Its tokenizers and formulas are used as they are."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from mmnmt.evaluation.ngrams import character_ids, clipped_matches, ngram_totals, word_ids

References = Sequence[Sequence[str]]  # one or more whole translations of a test set

_CHUNK = 1 << 15  # characters that are counted together, so that the arrays stay in the processor's cache


class Metric(ABC):
    """Scores against fixed references, which are tokenized once."""

    def __init__(self, formula: BLEU | CHRF, references: References) -> None:
        self._formula = formula
        self._references = [list(map(self._tokenized, lines)) for lines in references]
        formula.num_refs = len(references)  # for the signature

    @property
    def signature(self) -> str:
        return str(self._formula.get_signature())

    def counts(self, texts: Iterable[str], segments: Sequence[int] | None = None) -> np.ndarray:
        """(texts, counts). By default the texts are one for each segment, in order."""
        references = self._references
        if segments is not None:
            references = [[lines[segment] for segment in segments] for lines in references]
        sides = [list(map(self._tokenized, texts)), *references]
        ends = _lengths(sides).sum(axis=0).cumsum()
        cuts = [0, *np.flatnonzero(np.diff(ends // _CHUNK)) + 1, len(ends)]
        return np.concatenate([self._count([side[a:b] for side in sides]) for a, b in pairwise(cuts)])

    def score(self, total: Sequence[int] | np.ndarray) -> float:
        """Of counts summed over segments. It is as precise as they are: float32 for float32."""
        return self._formula._compute_score_from_stats(total).score  # as its own significance tests do

    @abstractmethod
    def _tokenized(self, line: str) -> str: ...

    @abstractmethod
    def _count(self, sides: Sequence[Sequence[str]]) -> np.ndarray:
        """`sides` are the tokenized hypotheses, then each reference."""


class Bleu(Metric):
    """Counts: the length of the hypothesis and the nearest reference, then matches and totals by order."""

    _formula: BLEU

    def _tokenized(self, line: str) -> str:
        tokenizer = self._formula.tokenizer
        if self._formula.tokenizer_signature != "13a":
            return tokenizer(line.rstrip())
        # 13a pads its input with spaces, and each of its rules needs punctuation and stops at a space.
        # So it can be given single words, most of which its cache then holds.
        return " ".join([word if word.isalnum() else tokenizer(word) for word in line.rstrip().split(" ")])

    def _count(self, sides: Sequence[Sequence[str]]) -> np.ndarray:
        words, orders = [[line.split() for line in side] for side in sides], self._formula.max_ngram_order
        lengths = _lengths(words)
        matches = clipped_matches(word_ids([text for side in words for text in side]), lengths, orders)
        ascending = np.sort(lengths[1:], axis=0)  # of two that are as near, the shorter counts
        nearest = ascending[np.abs(ascending - lengths[0]).argmin(axis=0), np.arange(len(matches))]
        return np.column_stack([lengths[0], nearest, matches, ngram_totals(lengths[0], orders)])


class Chrf(Metric):
    """Counts, for each order: the n-grams of the hypothesis and of the best reference, and the matches."""

    _formula: CHRF

    def __init__(self, references: References) -> None:
        super().__init__(CHRF(), references)

    def _tokenized(self, line: str) -> str:
        return "".join(line.split())

    def _count(self, sides: Sequence[Sequence[str]]) -> np.ndarray:
        counts = np.stack([self._against(sides[0], lines) for lines in sides[1:]], axis=1)
        if len(sides) == 2:
            return counts[:, 0]
        scores = [list(map(self.score, by_reference)) for by_reference in counts.tolist()]
        return counts[np.arange(len(counts)), np.argmax(scores, axis=1)]

    def _against(self, texts: Sequence[str], references: Sequence[str]) -> np.ndarray:
        lengths, orders = _lengths([texts, references]), self._formula.char_order
        matches = clipped_matches(character_ids([*texts, *references]), lengths, orders)
        written, wanted = (ngram_totals(side, orders) for side in lengths)
        # An order that the reference is too short for does not count against the hypothesis.
        return np.stack([written * (wanted > 0), wanted, matches], axis=2).reshape(len(texts), 3 * orders)


def _lengths(sides: Sequence[Sequence[Sequence[str]]]) -> np.ndarray:
    return np.array([list(map(len, side)) for side in sides], np.int64)
