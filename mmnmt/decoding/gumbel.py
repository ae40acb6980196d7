"""The ranking that turns beam search into sampling without replacement.

Kool, van Hoof and Welling, Stochastic Beams and Where to Find Them (2019). A node's key is the largest
Gumbel-perturbed log-probability among the sentences below it. That holds for any grouping of sentences,
so a block of the vocabulary is a node too, and only the winning blocks' tokens need noise.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from mmnmt.decoding.ranking import Prefixes, Ranking


@dataclass(frozen=True)
class ByGumbel(Ranking):
    seed: int
    temperature: float = 1.0

    def root_keys(self, lines: Tensor) -> Tensor:
        # Drawn, not fixed at 0: a fixed root would bias the importance weights.
        return _gumbel(self._line_hashes(lines))

    def masses(self, probabilities: Tensor) -> Tensor:
        if self.temperature == 1:
            return probabilities
        return probabilities.log().div_(self.temperature).softmax(dim=1)

    def log_totals(self, pooled: Tensor) -> Tensor:
        return pooled.sum(dim=1).log()  # below 0 where tokens are banned

    def pool(self, blocks: Tensor) -> Tensor:
        return blocks.sum(dim=-1)

    def keys(self, parents: Prefixes, scores: Tensor, branches: Tensor) -> Tensor:
        # Noise is a hash of the seed, the line and the path, so it is the same in any batch.
        positions = _mix(torch.arange(1, parents.tokens.shape[1] + 1, device=scores.device))
        paths = _mix(self._line_hashes(parents.lines) + (parents.tokens * positions).sum(dim=1))
        perturbed = scores + _gumbel(paths[:, None] + branches)
        # Shift the children so that their maximum is the parent's key.
        parent_keys = parents.keys[:, None]
        below_best = perturbed - perturbed.amax(dim=1, keepdim=True)
        return parent_keys - functional.softplus(parent_keys - perturbed + (-below_best.expm1()).log())

    def _line_hashes(self, lines: Tensor) -> Tensor:
        return _mix(_mix(lines + 1) + self.seed)


def importance_weight(score: float, threshold: float) -> float:
    """A sample's probability over its chance of being drawn. `threshold` is the best key left out."""
    margin = score - threshold
    if margin < -20:  # the chance is exp(margin) to double precision's liking, and may underflow
        return math.exp(threshold)
    return math.exp(score) / -math.expm1(-math.exp(min(margin, 20)))


def _mix(values: Tensor) -> Tensor:
    """Scramble int64s with SplitMix64's constants. Products wrap, and masks undo the shifts' sign."""
    values = values * -0x61C8864680B583EB
    values = (values ^ ((values >> 30) & (2**34 - 1))) * -0x40A7B892E31B1A47
    return (values ^ ((values >> 27) & (2**37 - 1))) * -0x6B2FB644ECCEEE15


def _gumbel(counters: Tensor) -> Tensor:
    uniform = ((_mix(counters) >> 41).float() + (2**22 + 0.5)) / 2**23  # 23 bits, strictly inside (0, 1)
    return uniform.log_().neg_().log_().neg_()
