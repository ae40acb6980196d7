"""One direction proposes and the other rescores.

Imamura and Sumita, Usage of Multiple Models in Neural Machine Translation.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mmnmt.decoding.beam import Beam
from mmnmt.decoding.decoder import register
from mmnmt.decoding.hypothesis import Hypothesis, Source, first_distinct
from mmnmt.decoding.rescoring import Lists, Reranker, add_scores, unused_name
from mmnmt.decoding.system import System
from mmnmt.decoding.team import Team
from mmnmt.networks.model import Direction
from mmnmt.text.pipeline import Side


@register("bidirectional_rerank")
@dataclass(kw_only=True)
class BidirectionalRerank(Reranker, Beam):
    """Ranks one direction's n-best by the weighted mean of both directions' log-likelihoods.

    Args:
        generator: The direction that searches. The other rescores.
        pool: Let both directions search, and rank the union of their lists.
        low_memory: Hold one direction's models at a time, loading each anew for every window of lines.
    """

    generator: Direction = "r2l"
    pool: bool = False
    low_memory: bool = False

    def decode(self, system: System, sources: Sequence[Source], n_best: int) -> Lists:
        generators = self.generators(system)
        teams = {name: team for name, (team, _) in self._teams(system).items()}
        lists = self.search(system, generators, sources, self.beam_size)
        for name in list(teams)[1:] if self.pool else ():
            self._hold_only(teams[name], system)
            found = self.search(system, teams[name], sources, self.beam_size)
            lists = [
                first_distinct(
                    [*own, *(_adopted(entry, name, teams[name], generators.target) for entry in more)]
                )
                for own, more in zip(lists, found, strict=True)
            ]
        for name, team in reversed(teams.items()):
            self._hold_only(team, system)
            lists = add_scores(team, name, sources, lists, team.target.json == generators.target.json)
        if self.pool:
            lists = [[replace(e, log_probability=e.features[self.generator]) for e in own] for own in lists]
        return self.ranked(system, lists)

    def generators(self, system: System) -> Team:
        return system.team(self.generator)

    def default_weights(self, system: System) -> dict[str, float]:
        return {name: weight for name, (_, weight) in self._teams(system).items()}

    def check(self, system: System, n_best: int) -> None:
        super().check(system, n_best)
        self.weights(system)

    @property
    def list_size(self) -> int:
        return self.beam_size * (2 if self.pool else 1)

    def _teams(self, system: System) -> dict[str, tuple[Team, float]]:
        """By feature name, the generators first. Rescorers form one team for each vocabulary."""
        teams: dict[str, tuple[Team, float]] = {}
        for direction in self.generator, _OTHER[self.generator]:
            for team, weight in system.teams(direction):
                teams[unused_name(direction, teams)] = team, weight
        return teams

    def _hold_only(self, team: Team, system: System) -> None:
        for model in system.models if self.low_memory else ():
            if model not in team.models:
                model.unload()


_OTHER: dict[Direction, Direction] = {"l2r": "r2l", "r2l": "l2r"}


def _adopted(entry: Hypothesis, feature: str, finder: Team, target: Side) -> Hypothesis:
    """A rescorer's hypothesis, in the generators' subwords."""
    tokens = entry.tokens if finder.target.json == target.json else tuple(target.encode([entry.text])[0])
    return replace(entry, tokens=tokens, features={feature: entry.log_probability, "length": len(tokens) + 1})
