"""One direction proposes and the other rescores.

Imamura and Sumita, Usage of Multiple Models in Neural Machine Translation.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from mmnmt.decoding.beam import Beam
from mmnmt.decoding.decoder import register
from mmnmt.decoding.hypothesis import Hypothesis, Source, best_first
from mmnmt.decoding.system import System
from mmnmt.decoding.team import Team
from mmnmt.errors import UserError, require_range
from mmnmt.networks.model import Direction


@register("bidirectional_rerank")
@dataclass(kw_only=True)
class BidirectionalRerank(Beam):
    """Ranks one direction's n-best by the weighted mean of both directions' log-likelihoods.

    Args:
        generator: The direction that searches. The other rescores.
        generator_weight: Weight of the generating ensemble's log-likelihood.
        rescorer_weight: Weight of the rescoring ensemble's. Rescorers of several vocabularies share it.
        low_memory: Hold one direction's models at a time, loading each anew for every window of lines.
    """

    generator: Direction = "r2l"
    generator_weight: float = 1.0
    rescorer_weight: float = 1.0
    low_memory: bool = False

    def decode(self, system: System, sources: Sequence[Source], n_best: int) -> list[list[Hypothesis]]:
        generators, rescorers = self.generators(system), self._rescorers(system)
        lists = super().decode(system, sources, self.beam_size)
        self._release(generators)

        weights: dict[str, float] = {self.generator: self.generator_weight}
        for number, team in enumerate(rescorers, 1):
            feature = team.direction if number == 1 else f"{team.direction}_{number}"
            weights[feature] = (
                self.rescorer_weight * sum(team.weights) / sum(sum(t.weights) for t in rescorers)
            )
            if team.target.json == generators.target.json:
                scores = team.score(sources, [[entry.tokens for entry in entries] for entries in lists])
            else:
                scores = team.score_text(sources, [[entry.text for entry in entries] for entries in lists])
            self._release(team)
            lists = [
                [entry.rescored(entry.total, {feature: score}) for entry, score in zip(*pair, strict=True)]
                for pair in zip(lists, scores, strict=True)
            ]

        def reranked(entry: Hypothesis) -> Hypothesis:
            mean = sum(weight * entry.features[name] for name, weight in weights.items() if weight)
            return entry.rescored(system.length_score(mean / sum(weights.values()), entry.length), {})

        return [best_first(map(reranked, entries)) for entries in lists]

    def generators(self, system: System) -> Team:
        return system.team(self.generator)

    def check(self, system: System, n_best: int) -> None:
        super().check(system, n_best)
        self._rescorers(system)
        require_range("generator_weight", self.generator_weight, 0)
        require_range("rescorer_weight", self.rescorer_weight, 0)
        if not self.generator_weight + self.rescorer_weight:
            raise UserError("generator_weight and rescorer_weight are both 0: raise one of them")

    def _rescorers(self, system: System) -> list[Team]:
        return system.teams("l2r" if self.generator == "r2l" else "r2l")

    def _release(self, team: Team) -> None:
        if self.low_memory:
            team.unload()
