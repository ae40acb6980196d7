"""One direction proposes and the other rescores.

Imamura and Sumita, Usage of Multiple Models in Neural Machine Translation.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mmnmt.decoding.beam import Beam
from mmnmt.decoding.decoder import register
from mmnmt.decoding.hypothesis import Hypothesis, Source, first_distinct
from mmnmt.decoding.model import Direction
from mmnmt.decoding.reranker import Reranker
from mmnmt.decoding.scorers import Scorer, team_scorers
from mmnmt.decoding.system import System
from mmnmt.decoding.team import Team
from mmnmt.errors import UserError


@dataclass(kw_only=True)
class BeamReranker(Reranker, Beam):
    """Candidates from beam search, scored by every team.

    Args:
        generator: The direction that searches. By default r2l, if there is such a model and no pretrained
            l2r one.
        pool: Let both directions search, and rank the union of their lists.
        low_memory: Hold one team's models at a time, loading each anew for every window of lines.
    """

    generator: Direction | None = None
    pool: bool = False
    low_memory: bool = False

    def decode(self, system: System, sources: Sequence[Source], n_best: int) -> list[list[Hypothesis]]:
        lists = super().decode(replace(system, low_memory=self.low_memory), sources, n_best)
        first, *others = self.proposers(system)
        if others:
            lists = [
                [replace(entry, log_probability=entry.features[first]) for entry in own] for own in lists
            ]
        return lists

    def propose(self, system: System, sources: Sequence[Source]) -> list[list[Hypothesis]]:
        """The union of the proposers' lists, all in the first one's subwords."""
        target = self.target(system)
        lists: list[list[Hypothesis]] = [[] for _ in sources]
        for name, team in self.proposers(system).items():
            found = self.search(system, team, sources, self.beam_size, name)
            for own, entries in zip(lists, found, strict=True):
                if team.target.fingerprint != target.fingerprint:
                    entries = list(map(Hypothesis.respelt, entries, target.encode(e.text for e in entries)))
                own += entries
        return list(map(first_distinct, lists))

    def scorers(self, system: System) -> dict[str, Scorer]:
        return team_scorers(system, self.target(system).fingerprint)

    def proposers(self, system: System) -> dict[str, Team]:
        """By feature name, the generating direction's first."""
        teams = {name: team for name, team in system.teams().items() if not system.is_reverse(team.models[0])}
        # A pretrained model learnt to write left to right, and proposes far better than any r2l partner.
        is_pretrained = any(own.direction == "l2r" and own.models[0].origin for own in teams.values())
        direction = self.generator or ("r2l" if "r2l" in teams and not is_pretrained else "l2r")
        if direction not in teams:
            raise UserError(f"this decoder needs at least one {direction} model from {system.languages[0]}")
        return {name: team for name, team in teams.items() if team.direction == direction} | (
            teams if self.pool else {}
        )

    def generators(self, system: System) -> Team:
        return next(iter(self.proposers(system).values()))

    def list_size(self, system: System) -> int:
        return self.beam_size * len(self.proposers(system))


@register("bidirectional_rerank")
@dataclass(kw_only=True)
class BidirectionalRerank(BeamReranker):
    """Ranks one direction's n-best by the weighted mean of both directions' log-likelihoods."""

    def check(self, system: System, n_best: int) -> None:
        super().check(system, n_best)
        if len(self.scorers(system)) < 2:
            other = "l2r" if self.generators(system).direction == "r2l" else "r2l"
            raise UserError(f"this decoder needs at least one {other} model, or some other model to rescore")
