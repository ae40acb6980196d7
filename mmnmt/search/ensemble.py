"""Several networks that predict as one, by a weighted mean of their next-token distributions."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mmnmt.networks.contract import Network, Selection, State

# Of the probabilities, as in the paper; or of their logarithms, renormalised.
Averaging = Literal["arithmetic", "log_linear"]


class EnsembleState(NamedTuple):
    members: list[State]

    def select(self, selection: Selection) -> "EnsembleState":
        return EnsembleState([state.select(selection) for state in self.members])


class Ensemble:
    """One model is an ensemble of one, so search and scoring know no other kind."""

    def __init__(
        self, networks: Sequence[Network], weights: Sequence[float], averaging: Averaging = "arithmetic"
    ) -> None:
        self.networks = list(networks)
        self.shares = [weight / sum(weights) for weight in weights]
        self.is_log_linear = averaging == "log_linear" or len(weights) == 1  # alone, the two are the same

    def start(self, sources: Sequence[tuple[Tensor, Tensor]], prompt: Sequence[int] = ()) -> EnsembleState:
        """Each member has its own (B, S) ids and mask. `prompt` is the start tokens but for the last."""
        state = EnsembleState(
            [net.start(*source) for net, source in zip(self.networks, sources, strict=True)]
        )
        ids = sources[0][0]
        for token in prompt:
            unchanged = Selection.of(np.arange(len(ids))[:, None], ids.device)
            _, state = self.advance(torch.full_like(ids[:, 0], token), state.select(unchanged))
        return state

    def advance(self, tokens: Tensor, state: EnsembleState) -> tuple[list[Tensor], EnsembleState]:
        """Read (N,) more tokens. Gives each member's (N, H) hidden vectors."""
        steps = [
            net.advance(tokens[:, None], own) for net, own in zip(self.networks, state.members, strict=True)
        ]
        return [hidden[:, 0] for hidden, _ in steps], EnsembleState([own for _, own in steps])

    def log_probabilities(self, hidden: list[Tensor], at: Any = None) -> Tensor:
        """(N, V), for the next token: log Σ wᵢ pᵢ, or Σ wᵢ log pᵢ renormalised. The caller may overwrite it.

        A mean of probabilities underflows near exp(-100). With an index `at`, it gives those entries alone,
        exact however unlikely.
        """
        # One member's at a time, since (N, V) is the largest tensor of a step.
        logits = (net.logits(rows).float() for net, rows in zip(self.networks, hidden, strict=True))
        if self.is_log_linear:
            mean = self._mean(logits)
            return torch.log_softmax(mean, dim=1, out=mean)[... if at is None else at]
        if at is None:
            return self._mean(torch.softmax(own, dim=1, out=own) for own in logits).log_()
        terms = (own.log_softmax(dim=1)[at] + math.log(w) for own, w in zip(logits, self.shares, strict=True))
        return reduce(torch.logaddexp, terms)

    def _mean(self, members: Iterator[Tensor]) -> Tensor:
        mean = next(members)
        if len(self.shares) > 1:
            mean.mul_(self.shares[0])
        for values, share in zip(members, self.shares[1:], strict=True):
            mean.add_(values, alpha=share)
        return mean
