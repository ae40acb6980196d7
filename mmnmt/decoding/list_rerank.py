"""Ranking candidates that were made elsewhere: an n-best list's entries, or the targets to `score`."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

from mmnmt.decoding.hypothesis import Hypothesis, Source
from mmnmt.decoding.reranker import Reranker
from mmnmt.decoding.scorers import BySentence, Scorer, team_scorers
from mmnmt.decoding.system import System
from mmnmt.errors import require_range
from mmnmt.text.tokenizer import Tokenizer


@dataclass(kw_only=True)
class ListRerank(Reranker):
    """Every team scores the candidates that each `Source` brings.

    Args:
        given_weights: The default weights of the features that the candidates already have.
        by_sentence: Score a raw line's sentences apart, as they were translated.
    """

    name = "rerank"
    needs_whole_lines = True

    given_weights: dict[str, float] = field(default_factory=dict)
    by_sentence: bool = False

    def propose(self, system: System, sources: Sequence[Source]) -> list[list[Hypothesis]]:
        ids = iter(self.target(system).encode(entry.text for own in sources for entry in own.candidates))
        # A list that mmnmt wrote keeps the lengths that its word penalty went with.
        return [
            [entry.respelt(next(ids), int(entry.features.get("length", 0))) for entry in source.candidates]
            for source in sources
        ]

    def scorers(self, system: System) -> dict[str, Scorer]:
        target = self.target(system)
        scorers = team_scorers(system, target.fingerprint, self.given_weights)
        if not self.by_sentence or target.pretokenized:
            return scorers
        return {name: BySentence(own, system.languages[0], target) for name, own in scorers.items()}

    def default_weights(self, system: System) -> dict[str, float]:
        return self.given_weights | super().default_weights(system)

    def check(self, system: System, n_best: int) -> None:
        require_range("n_best", n_best, 1)
        self.weights(system)

    def target(self, system: System) -> Tokenizer:
        return system.tokenizers(1)[0]

    def list_size(self, system: System) -> int:
        return sys.maxsize
