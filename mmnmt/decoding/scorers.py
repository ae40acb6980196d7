"""Scorers, each of which gives every candidate one more feature."""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Protocol

from mmnmt.decoding.hypothesis import Hypothesis, Source
from mmnmt.decoding.system import System
from mmnmt.decoding.team import Team
from mmnmt.text.characters import is_blank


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


def team_scorers(system: System, vocabulary: str | None, taken: Container[str] = ()) -> dict[str, Scorer]:
    """One for each team, and the system's others. `vocabulary` is the fingerprint of the candidates' ids."""
    teams: dict[str, Scorer] = {
        name: Reverse(team, team.weight)
        if system.is_reverse(team.models[0])
        else Forward(team, team.weight, team.target.fingerprint == vocabulary)
        for name, team in system.teams(taken).items()
    }
    return {**teams, **system.scorers}
