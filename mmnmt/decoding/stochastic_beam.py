"""Sampling without replacement (Kool, van Hoof and Welling, 2019)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from mmnmt.decoding.beam import Beam
from mmnmt.decoding.decoder import register
from mmnmt.decoding.hypothesis import Hypothesis, Source
from mmnmt.decoding.system import System
from mmnmt.errors import require_range
from mmnmt.search.gumbel import ByGumbel, importance_weight
from mmnmt.search.length import LengthLimits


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
        return sample(system, sources, self.beam_size, self.temperature, self.limits)

    def check(self, system: System, n_best: int) -> None:
        super().check(system, n_best)
        require_range("temperature", self.temperature, 0.01, 100)

    @property
    def uses_word_penalty(self) -> bool:
        return False


def sample(
    system: System, sources: Sequence[Source], count: int, temperature: float, limits: LengthLimits
) -> list[list[Hypothesis]]:
    """Each sample has the feature `weight`, its importance weight."""
    team, lists = system.team(), []
    # One draw more than is listed: its key is the threshold that the importance weights need.
    for found in team.search(sources, ByGumbel(system.seed, temperature), count + 1, limits):
        threshold = found[count].key if len(found) > count else -math.inf
        by_text: dict[str, Hypothesis] = {}
        for drawn, hypothesis in zip(found[:count], team.hypotheses(found), strict=False):
            first = by_text.get(hypothesis.text, hypothesis)  # two spellings of one text add their weights
            weight = first.features.get("weight", 0) + importance_weight(drawn.score, threshold)
            by_text[hypothesis.text] = first.rescored(first.total, {"weight": weight})
        lists.append(list(by_text.values()))
    return lists
