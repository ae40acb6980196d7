"""Minimum Bayes risk: choose the candidate that agrees best with the others, by chrF.

Eikema and Aziz, Sampling-Based Approximations to Minimum Bayes Risk Decoding (2022).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from fastchrf import pairwise_chrf

from mmnmt.decoding.beam import Beam
from mmnmt.decoding.bidirectional_rerank import BidirectionalRerank
from mmnmt.decoding.decoder import register
from mmnmt.decoding.hypothesis import Hypothesis, Source, best_first
from mmnmt.decoding.stochastic_beam import StochasticBeam
from mmnmt.decoding.system import System
from mmnmt.decoding.team import Team
from mmnmt.errors import require_range


@register("mbr")
@dataclass(kw_only=True)
class MinimumBayesRisk(Beam):
    """Ranks beam_size candidates by their expected chrF against one another.

    Args:
        candidates: beam weighs its list by probability, and reranks it first if there are models of both
            directions. stochastic_beam weighs its samples by their importance weights.
        temperature: Above 1 evens out the beam's probabilities, or the distribution that is sampled.
    """

    candidates: Literal["beam", "stochastic_beam"] = "beam"
    temperature: float = 1.0

    def decode(self, system: System, sources: Sequence[Source], n_best: int) -> list[list[Hypothesis]]:
        return list(map(self._by_utility, self._proposer(system).decode(system, sources, self.beam_size)))

    def generators(self, system: System) -> Team:
        return self._proposer(system).generators(system)

    def check(self, system: System, n_best: int) -> None:
        require_range("temperature", self.temperature, 0.01, 100)
        self._proposer(system).check(system, n_best)

    @property
    def uses_word_penalty(self) -> bool:
        return self.candidates == "beam"

    def _proposer(self, system: System) -> Beam:
        kind = BidirectionalRerank if len(system.directions) > 1 else Beam
        proposer = kind() if self.candidates == "beam" else StochasticBeam(temperature=self.temperature)
        proposer.beam_size = self.beam_size
        proposer.min_length, proposer.max_length = self.min_length, self.max_length
        return proposer

    def _by_utility(self, entries: Sequence[Hypothesis]) -> list[Hypothesis]:
        if self.candidates == "beam":
            weights = [math.exp((entry.total - entries[0].total) / self.temperature) for entry in entries]
        else:  # a long line's weights can all underflow, and then count alike
            weights = [max(entry.features["weight"], 1e-300) for entry in entries]
        texts = [entry.text for entry in entries]
        utilities = np.average(pairwise_chrf([texts], [texts])[0], axis=1, weights=weights).tolist()
        return best_first(
            entry.rescored(utility, {"expected_chrf": utility})
            for entry, utility in zip(entries, utilities, strict=True)
        )
