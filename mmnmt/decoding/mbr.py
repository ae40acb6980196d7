"""Minimum Bayes risk: choose the candidate that agrees best with the others.

Eikema and Aziz, Sampling-Based Approximations to Minimum Bayes Risk Decoding (2022).
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from fastchrf import pairwise_chrf

from mmnmt.decoding.bidirectional_rerank import BeamReranker
from mmnmt.decoding.decoder import register
from mmnmt.decoding.hypothesis import Hypothesis, Source, best_first
from mmnmt.decoding.reranker import Rule
from mmnmt.decoding.stochastic_beam import sample
from mmnmt.decoding.system import System
from mmnmt.errors import UserError, require_range


@register("mbr")
@dataclass(kw_only=True)
class MinimumBayesRisk(BeamReranker):
    """Ranks candidates by their expected utility against one another.

    Args:
        candidates: beam weighs its list by probability, after reranking it if there are several teams.
            stochastic_beam weighs one ensemble's samples by their importance weights.
        temperature: Above 1 evens out the beam's probabilities, or the distribution that is sampled.
        utility: A function, or its import path, from lists of candidates and references to a table with a row
            for each candidate. By default chrF.
    """

    candidates: Literal["beam", "stochastic_beam"] = "beam"
    temperature: float = 1.0
    utility: Callable[[list[str], list[str]], Any] | None = None

    def propose(self, system: System, sources: Sequence[Source]) -> list[list[Hypothesis]]:
        if self.candidates == "beam":
            return super().propose(system, sources)
        return sample(system, sources, self.beam_size, self.temperature, self.limits)

    def rule(self, system: System) -> Rule:
        """total(y) = Σ p(r) · utility(y, r), over the candidates r"""
        by_score, feature = super().rule(system), "expected_utility" if self.utility else "expected_chrf"

        def by_expected_utility(entries: list[Hypothesis]) -> list[Hypothesis]:
            if self.candidates == "beam":
                entries = by_score(entries)
                weights = [math.exp((entry.total - entries[0].total) / self.temperature) for entry in entries]
            else:  # a long line's weights can all underflow, and then count alike
                weights = [max(entry.features["weight"], 1e-300) for entry in entries]
            texts = [entry.text for entry in entries]
            expected = np.average(self._utilities(texts), axis=1, weights=weights).tolist()
            return best_first(
                e.rescored(own, {feature: own}) for e, own in zip(entries, expected, strict=True)
            )

        return by_expected_utility

    def _utilities(self, texts: list[str]) -> np.ndarray:
        """(candidates, references)"""
        table = np.asarray(self.utility(texts, texts) if self.utility else pairwise_chrf([texts], [texts])[0])
        if table.shape != (len(texts), len(texts)) or not np.isfinite(table).all():
            raise UserError(
                "the utility must give a table of finite numbers, with a row for each candidate "
                "and a column for each reference"
            )
        return table

    def check(self, system: System, n_best: int) -> None:
        super().check(system, n_best)
        require_range("temperature", self.temperature, 0.01, 100)
        if self.candidates != "beam":
            system.team()

    @property
    def uses_word_penalty(self) -> bool:
        return self.candidates == "beam"
