"""The key by which search ranks candidates. It alone sets beam search apart from sampling."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from mmnmt.decoding.length import LengthScore


@dataclass(frozen=True)
class Prefixes:
    """Hypotheses of one length, a row each."""

    sentences: Tensor  # (N,) the source's row in the batch
    lines: Tensor  # (N,) the source's line number
    tokens: Tensor  # (N, T), BOS first
    log_probabilities: Tensor  # (N,) the model's own
    scores: Tensor  # (N,) log-probabilities under the ranking's distribution
    keys: Tensor  # (N,)

    def __getitem__(self, rows: Tensor) -> "Prefixes":
        return Prefixes(*(column.index_select(0, rows) for column in vars(self).values()))


class Ranking(ABC):
    """Search picks the best blocks of the vocabulary, then the best tokens in them.

    That is exact if a block's key equals the best key inside it, which `pool` and `keys` must ensure.
    """

    allows_shortlist: ClassVar[bool] = False

    def root_keys(self, lines: Tensor) -> Tensor:
        return torch.zeros(len(lines), device=lines.device)

    def masses(self, probabilities: Tensor) -> Tensor:
        """(N, V) -> (N, V): the distribution to search, up to a factor for each row."""
        return probabilities

    def log_totals(self, pooled: Tensor) -> Tensor | float:
        """The logarithm of that factor, from the (N, blocks) pooled masses."""
        return 0.0

    def prune(self, keys: Tensor, length: int) -> Tensor:
        """The (B, K) winners' keys, best first, with -inf for any that are not worth keeping."""
        return keys

    @abstractmethod
    def pool(self, blocks: Tensor) -> Tensor:
        """A block's mass from its tokens' masses, over the last axis."""

    @abstractmethod
    def keys(self, parents: Prefixes, scores: Tensor, branches: Tensor) -> Tensor:
        """(N, C) keys for children with these (N, C) scores. `branches` numbers the children."""


@dataclass(frozen=True)
class ByScore(Ranking):
    """Beam search: the log-probability under a length formula."""

    allows_shortlist: ClassVar[bool] = True

    length_score: LengthScore
    prune_gap: float = 0.0  # in nats; 0 keeps the whole beam

    def prune(self, keys: Tensor, length: int) -> Tensor:
        if not self.prune_gap:
            return keys
        gap = self.prune_gap / length**self.length_score.exponent
        return keys.masked_fill(keys < keys[:, :1] - gap, -torch.inf)

    def pool(self, blocks: Tensor) -> Tensor:
        return blocks.amax(dim=-1)

    def keys(self, parents: Prefixes, scores: Tensor, branches: Tensor) -> Tensor:
        return self.length_score(scores, parents.tokens.shape[1])
