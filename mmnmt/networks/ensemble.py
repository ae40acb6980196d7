"""Several networks that predict as one: the weighted arithmetic mean of their probabilities."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from mmnmt.networks.contract import Network, Selection, State


@dataclass(frozen=True)
class EnsembleState:
    members: list[State]

    def select(self, selection: Selection) -> "EnsembleState":
        return EnsembleState([state.select(selection) for state in self.members])


class Ensemble:
    """One model is an ensemble of one, so search and scoring know no other kind."""

    def __init__(
        self,
        networks: Sequence[Network],
        weights: Sequence[float] | None = None,
        shortlist: Tensor | None = None,
    ) -> None:
        """With a `shortlist` of ids, tokens in and out are positions in it."""
        weights = weights or [1.0] * len(networks)
        self.networks = list(networks)
        self.shortlist = shortlist
        self.outputs = [
            net.logits if shortlist is None else net.shortlisted_logits(shortlist) for net in networks
        ]
        self.shares = [weight / sum(weights) for weight in weights]

    def start(self, sources: Sequence[Tensor]) -> EnsembleState:
        """Takes (B, S) ids for each member, since their source vocabularies may differ."""
        return EnsembleState(
            [network.start(ids) for network, ids in zip(self.networks, sources, strict=True)]
        )

    def probabilities(self, tokens: Tensor, state: EnsembleState) -> tuple[Tensor, EnsembleState]:
        """After (N,) more tokens, the (N, V) distribution of the next. The caller may overwrite it."""
        hidden, state = self._advance(tokens, state)
        mean = self._logits(0, hidden).softmax(dim=1)
        if len(self.shares) > 1:
            mean.mul_(self.shares[0])
        for member, share in enumerate(self.shares[1:], 1):
            mean.add_(self._logits(member, hidden).softmax(dim=1), alpha=share)
        return mean, state

    def log_probabilities(
        self, tokens: Tensor, state: EnsembleState, rows: Tensor, following: Tensor
    ) -> tuple[Tensor, EnsembleState]:
        """The logarithm of `probabilities[rows, following]`, finite however unlikely the token."""
        hidden, state = self._advance(tokens, state)
        terms = [
            self._logits(member, hidden).log_softmax(dim=1)[rows, following] + math.log(share)
            for member, share in enumerate(self.shares)
        ]
        return torch.stack(terms).logsumexp(dim=0), state

    def _advance(self, tokens: Tensor, state: EnsembleState) -> tuple[list[Tensor], EnsembleState]:
        if self.shortlist is not None:
            tokens = self.shortlist[tokens]
        steps = [
            network.advance(tokens[:, None], own)
            for network, own in zip(self.networks, state.members, strict=True)
        ]
        return [hidden[:, 0] for hidden, _ in steps], EnsembleState([own for _, own in steps])

    def _logits(self, member: int, hidden: list[Tensor]) -> Tensor:
        return self.outputs[member](hidden[member]).float()
