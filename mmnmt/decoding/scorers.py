"""Scorers, each of which gives every candidate one more feature."""

import math
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Protocol

from mmnmt.decoding.hypothesis import Hypothesis, Source
from mmnmt.decoding.system import System
from mmnmt.decoding.team import Team
from mmnmt.text.characters import is_blank
from mmnmt.text.sentences import LIST_NUMBER, source_sentences, split_sentences
from mmnmt.text.tokenizer import Tokenizer


class Scorer(Protocol):
    @property
    def weight(self) -> float:
        """Of its feature, unless `feature_weights` gives another."""

    def score(self, sources: Sequence[Source], lists: Sequence[Sequence[Hypothesis]]) -> list[list[float]]:
        """A log-likelihood for each candidate. No list is empty."""


@dataclass(frozen=True)
class Forward:
    """log p(candidate | source)"""

    team: Team
    weight: float
    by_ids: bool  # the candidates are in this team's subwords; else it spells their texts itself

    def score(self, sources: Sequence[Source], lists: Sequence[Sequence[Hypothesis]]) -> list[list[float]]:
        if self.by_ids:
            return self.team.score(sources, [[entry.tokens for entry in entries] for entries in lists])
        return self.team.score_text(sources, [[entry.text for entry in entries] for entries in lists])


@dataclass(frozen=True)
class Reverse:
    """log p(source | candidate), by target-to-source models"""

    team: Team
    weight: float

    def score(self, sources: Sequence[Source], lists: Sequence[Sequence[Hypothesis]]) -> list[list[float]]:
        pairs = [
            (Source(entry.text, source.line), [source.text])
            for source, entries in zip(sources, lists, strict=True)
            for entry in entries
            if not is_blank(entry.text)
        ]
        scores = iter(self.team.score_text(*zip(*pairs, strict=True)) if pairs else [])
        return [[-math.inf if is_blank(e.text) else next(scores)[0] for e in entries] for entries in lists]


@dataclass(frozen=True)
class BySentence:
    """The sum over a line's sentences, as in translating. A candidate with more or fewer is scored whole."""

    scorer: Scorer
    source_lang: str
    target: Tokenizer

    @property
    def weight(self) -> float:
        return self.scorer.weight

    def score(self, sources: Sequence[Source], lists: Sequence[Sequence[Hypothesis]]) -> list[list[float]]:
        candidates: dict[Source, list[Hypothesis]] = defaultdict(list)
        owners: dict[Source, list[tuple[int, int]]] = defaultdict(list)  # each one's place in `lists`
        for row, (source, entries) in enumerate(zip(sources, lists, strict=True)):
            sentences = source_sentences(source.text, self.source_lang)
            for column, entry in enumerate(entries):
                for text, part in self._aligned(sentences, entry) or [(source.text, entry)]:
                    candidates[key := Source(text, source.line)].append(part)
                    owners[key].append((row, column))
        totals = [[0.0] * len(entries) for entries in lists]
        scores = self.scorer.score(list(candidates), list(candidates.values()))
        for (row, column), score in zip(chain(*owners.values()), chain(*scores), strict=True):
            totals[row][column] += score
        return totals

    def _aligned(self, sentences: list[str], entry: Hypothesis) -> list[tuple[str, Hypothesis]]:
        texts = split_sentences(entry.text, self.target.language) if len(sentences) > 1 else []
        if len(texts) != len(sentences):
            return []
        pairs = zip(sentences, texts, self.target.encode(texts), strict=True)
        return [
            (s, Hypothesis(t, tuple(ids))) for s, t, ids in pairs if s != t or not LIST_NUMBER.fullmatch(s)
        ]


def team_scorers(system: System, vocabulary: str | None, taken: Container[str] = ()) -> dict[str, Scorer]:
    """One for each team, and the system's others. `vocabulary` is the fingerprint of the candidates' ids."""
    teams: dict[str, Scorer] = {
        name: Reverse(team, team.weight)
        if system.is_reverse(team.models[0])
        else Forward(team, team.weight, team.target.fingerprint == vocabulary)
        for name, team in system.teams(taken).items()
    }
    return {**teams, **system.scorers}
