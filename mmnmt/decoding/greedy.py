"""The most probable token at each step."""

from collections.abc import Sequence
from dataclasses import dataclass

from mmnmt.decoding.decoder import Decoder, register
from mmnmt.decoding.hypothesis import Hypothesis, Source
from mmnmt.decoding.system import System
from mmnmt.errors import UserError
from mmnmt.search.ranking import ByScore


@register("greedy")
@dataclass(kw_only=True)
class Greedy(Decoder):
    """The most probable token at each step, from one model or an ensemble."""

    def decode(self, system: System, sources: Sequence[Source], n_best: int) -> list[list[Hypothesis]]:
        team = self.generators(system)
        results = team.search(sources, ByScore(system.length_score), 1, self.limits)
        return [list(team.hypotheses(found)) for found in results]

    def check(self, system: System, n_best: int) -> None:
        super().check(system, n_best)
        if n_best > 1:
            raise UserError(f"greedy finds one translation, but n_best is {n_best}: use the beam decoder")

    @property
    def uses_word_penalty(self) -> bool:
        return False
