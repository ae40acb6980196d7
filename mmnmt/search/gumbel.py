"""The ranking that turns beam search into sampling without replacement.

Kool, van Hoof and Welling, Stochastic Beams and Where to Find Them (2019). A node's key T is the largest
Gumbel-perturbed log-probability among the sentences below it. That holds for any grouping of sentences,
so a block of the vocabulary is a node too, and only the winning blocks' tokens need noise.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from mmnmt.search.grid import Grid
from mmnmt.search.ranking import Ranking
from mmnmt.search.top_k import read_blocks, reduce_blocks, top_k


@dataclass(frozen=True)
class ByGumbel(Ranking):
    seed: int
    temperature: float = 1.0

    def root_keys(self, lines: Tensor) -> Tensor:
        # Drawn, not fixed at 0: a fixed root would bias the importance weights.
        return _gumbel(self._counters(lines, 0, 1)[:, 0])

    def best_children(
        self, beam: Grid, log_probabilities: Tensor, rows: Tensor, length: int, lines: Tensor
    ) -> Grid:
        # φ is under the distribution that is sampled: tempered, and renormalised without the banned tokens.
        tempered = log_probabilities if self.temperature == 1 else log_probabilities / self.temperature
        steps, types = tempered.log_softmax(dim=1), log_probabilities.shape[1]  # (N, V)
        counters = self._counters(lines, length, rows.shape[1])  # (B, K)

        phi = beam.scores[..., None] + reduce_blocks(steps, _log_mass)[rows]  # (B, K, blocks)
        noise = _gumbel(counters[..., None] + types + torch.arange(phi.shape[2], device=phi.device))
        keys, slots, blocks = top_k(perturb(phi, noise, beam.keys.where(beam.live, -torch.inf)))

        tokens, inside = read_blocks(steps, rows.gather(1, slots), blocks)  # (B, K, size)
        phi = beam.scores.gather(1, slots)[..., None] + inside
        keys, chosen, places = top_k(
            perturb(phi, _gumbel(counters.gather(1, slots)[..., None] + tokens), keys)
        )

        slots, tokens = (
            slots.gather(1, chosen),
            (tokens[..., 0].gather(1, chosen) + places).clamp(max=types - 1),
        )
        taken = rows.gather(1, slots), tokens
        scores = beam.scores.gather(1, slots) + steps[taken]
        own = beam.log_probabilities.gather(1, slots) + log_probabilities[taken]
        return Grid(keys, scores, own, tokens, slots, beam.finished)

    def _counters(self, lines: Tensor, length: int, width: int) -> Tensor:
        """(B, K). Noise is a hash of the seed, line, step, slot and token, so it is the same in any batch."""
        nodes = (length << 16) + torch.arange(width, device=lines.device)
        return _mix(_mix(lines + 1) + self.seed)[:, None] + (nodes << 24)


def perturb(phi: Tensor, noise: Tensor, parent_keys: Tensor) -> Tensor:
    """Keys for (B, K, C) children: Gumbel variables, conditioned on their maximum being the parent's key T.

    G = φ + noise        Z = max G        v = T - G + log(1 - exp(G - Z))        key = T - log(1 + exp(v))
    """
    perturbed, bound = phi + noise, parent_keys[..., None]
    below_best = perturbed - perturbed.amax(dim=2, keepdim=True)
    keys = bound - functional.softplus(bound - perturbed + (-below_best.expm1()).log())
    return keys.nan_to_num(-torch.inf, neginf=-torch.inf)  # a parent that is empty, or may not go on


def importance_weight(score: float, threshold: float) -> float:
    """exp(φ) / (1 - exp(-exp(φ - κ))): a sample's probability over its chance of being drawn.

    The threshold κ is the best key that was left out.
    """
    margin = score - threshold
    if margin < -20:  # the chance is then exp(margin), which may underflow
        return math.exp(threshold)
    return math.exp(score) / -math.expm1(-math.exp(min(margin, 20)))


def _log_mass(blocks: Tensor) -> Tensor:
    """logsumexp, for values of at most 0. On a CPU, exp2 is several times faster than exp."""
    return (blocks * math.log2(math.e)).exp2_().sum(dim=2).log_()


def _mix(values: Tensor) -> Tensor:
    """Scramble int64s with SplitMix64's constants. Products wrap, and masks undo the shifts' sign."""
    values = values * -0x61C8864680B583EB
    values = (values ^ ((values >> 30) & (2**34 - 1))) * -0x40A7B892E31B1A47
    return (values ^ ((values >> 27) & (2**37 - 1))) * -0x6B2FB644ECCEEE15


def _gumbel(counters: Tensor) -> Tensor:
    """-log(-log(U))"""
    uniform = ((_mix(counters) >> 41).float() + (2**22 + 0.5)) / 2**23  # 23 bits, strictly inside (0, 1)
    return uniform.log_().neg_().log_().neg_()
