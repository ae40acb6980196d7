"""Several networks that predict as one, by a weighted mean of their next-token distributions."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from mmnmt.networks.contract import Network, Selection, State

# Of the probabilities, as in the paper; or of their logarithms, renormalised.
Averaging = Literal["arithmetic", "log_linear"]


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
        averaging: Averaging = "arithmetic",
    ) -> None:
        """With a `shortlist` of ids, tokens in and out are positions in it."""
        weights = weights or [1.0] * len(networks)
        self.networks = list(networks)
        self.shortlist = shortlist
        self.is_log_linear = averaging == "log_linear" or len(networks) == 1  # alone, the two are the same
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
        if self.is_log_linear:
            return _softmax_(self._mean(self._logits(hidden))), state
        return self._mean(map(_softmax_, self._logits(hidden))), state

    def log_probabilities(
        self, tokens: Tensor, state: EnsembleState, rows: Tensor, following: Tensor
    ) -> tuple[Tensor, EnsembleState]:
        """The logarithm of `probabilities[rows, following]`, finite however unlikely the token."""
        hidden, state = self._advance(tokens, state)
        if self.is_log_linear:
            return self._mean(self._logits(hidden)).log_softmax(dim=1)[rows, following], state
        terms = [
            logits.log_softmax(dim=1)[rows, following] + math.log(share)
            for logits, share in zip(self._logits(hidden), self.shares, strict=True)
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

    def _logits(self, hidden: list[Tensor]) -> Iterator[Tensor]:
        """One member's at a time, since (N, V) is the largest tensor of a step."""
        return (output(rows).float() for output, rows in zip(self.outputs, hidden, strict=True))

    def _mean(self, members: Iterator[Tensor]) -> Tensor:
        mean = next(members)
        if len(self.shares) > 1:
            mean.mul_(self.shares[0])
        for values, share in zip(members, self.shares[1:], strict=True):
            mean.add_(values, alpha=share)
        return mean


def _softmax_(logits: Tensor) -> Tensor:
    return torch.softmax(logits, dim=1, out=logits)
