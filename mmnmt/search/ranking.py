"""The key by which search ranks hypotheses. It alone sets beam search apart from sampling."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from mmnmt.search.grid import Grid
from mmnmt.search.length import LengthScore
from mmnmt.search.top_k import block_top_k


class Ranking(ABC):
    allows_shortlist: ClassVar[bool] = False

    def root_keys(self, lines: Tensor) -> Tensor:
        """(B,) for the empty prefixes."""
        return torch.zeros_like(lines, dtype=torch.float32)

    @abstractmethod
    def best_children(
        self, beam: Grid, log_probabilities: Tensor, rows: Tensor, length: int, lines: Tensor
    ) -> Grid:
        """The K best ways to extend the live hypotheses to `length` tokens. `rows` index the (N, V)."""

    def prune(self, keys: Tensor, length: int) -> Tensor:
        """The (B, K) keys, best first, with -inf for any that are not worth keeping."""
        return keys


@dataclass(frozen=True)
class ByScore(Ranking):
    """Beam search: the log-probability under a length formula."""

    allows_shortlist: ClassVar[bool] = True

    length_score: LengthScore
    prune_gap: float = math.inf  # in nats

    def best_children(
        self, beam: Grid, log_probabilities: Tensor, rows: Tensor, length: int, lines: Tensor
    ) -> Grid:
        # All children have one length, so the most probable ones also have the best keys.
        scores, slots, tokens = block_top_k(beam.scores.where(beam.live, -torch.inf), log_probabilities, rows)
        return Grid(self.length_score(scores, length), scores, scores, tokens, slots, beam.finished)

    def prune(self, keys: Tensor, length: int) -> Tensor:
        gap = self.prune_gap / length**self.length_score.exponent
        return keys.masked_fill(keys < keys[:, :1] - gap, -torch.inf)
