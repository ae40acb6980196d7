"""Sampling without replacement (Kool, van Hoof and Welling, 2019)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from mmnmt.decoding.beam import Beam
from mmnmt.decoding.decoder import register
from mmnmt.decoding.gumbel import ByGumbel, importance_weight
from mmnmt.decoding.hypothesis import Hypothesis, Source
from mmnmt.decoding.search import Finished
from mmnmt.decoding.system import System
from mmnmt.decoding.team import Team
from mmnmt.errors import require_range


@register("stochastic_beam")
@dataclass(kw_only=True)
class StochasticBeam(Beam):
    """Draws beam_size sentences without replacement, listed in the order drawn.

    Args:
        temperature: Below 1 sharpens each step's distribution, and above 1 flattens it.
    """

    needs_whole_lines = True  # joins of samples would be no sample without replacement

    temperature: float = 1.0

    def decode(self, system: System, sources: Sequence[Source], n_best: int) -> list[list[Hypothesis]]:
        team = self.generators(system)
        # One draw more than is listed: its key is the threshold that the importance weights need.
        results = team.search(
            sources, ByGumbel(system.seed, self.temperature), self.beam_size + 1, self.limits
        )
        return [self._weighted(team, found) for found in results]

    def check(self, system: System, n_best: int) -> None:
        super().check(system, n_best)
        require_range("temperature", self.temperature, 0.01, 100)

    @property
    def uses_word_penalty(self) -> bool:
        return False

    def _weighted(self, team: Team, found: Sequence[Finished]) -> list[Hypothesis]:
        samples = found[: self.beam_size]
        threshold = found[self.beam_size].key if len(found) > self.beam_size else -math.inf
        by_text: dict[str, Hypothesis] = {}
        for sample, hypothesis in zip(samples, team.hypotheses(samples), strict=True):
            first = by_text.get(hypothesis.text, hypothesis)  # two spellings of one text add their weights
            weight = first.features.get("weight", 0) + importance_weight(sample.score, threshold)
            by_text[hypothesis.text] = first.rescored(first.total, {"weight": weight})
        return list(by_text.values())
