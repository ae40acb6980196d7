"""Forced scoring over a prefix tree: a sentence's candidates pay once for a beginning that they share."""

from collections.abc import Sequence
from itertools import count

import torch

from mmnmt.networks.contract import Selection
from mmnmt.networks.ensemble import Ensemble, EnsembleState
from mmnmt.text.subwords import BOS, EOS


def force(
    ensemble: Ensemble,
    state: EnsembleState,
    candidates: Sequence[Sequence[Sequence[int]]],
    device: torch.device,
) -> list[list[float]]:
    """The log-probability of each sentence's candidates, given in the order written and without EOS."""
    flat = [[*tokens, EOS] for group in candidates for tokens in group]
    longest = max(map(len, flat))
    targets = torch.tensor([tokens + [EOS] * (longest - len(tokens)) for tokens in flat], device=device)
    types = int(targets.max()) + 1
    totals = torch.zeros(len(flat), dtype=torch.float64, device=device)

    # The tree's nodes at one depth are the network's rows. At the root, each sentence is one node.
    tokens = torch.full((len(candidates),), BOS, device=device)
    sentence_of_node = torch.arange(len(candidates), device=device)
    unfinished = torch.arange(len(flat), device=device)
    nodes = sentence_of_node.repeat_interleave(torch.tensor(list(map(len, candidates)), device=device))
    sentence_count = len(candidates)

    for depth in count():
        following = targets[unfinished, depth]
        log_probabilities, state = ensemble.log_probabilities(tokens, state, nodes, following)
        totals.index_add_(0, unfinished, log_probabilities.double())
        going_on = (following != EOS).nonzero()[:, 0]
        if not len(going_on):
            break
        unfinished = unfinished[going_on]
        edges, nodes = (nodes * types + following)[going_on].unique(return_inverse=True)
        parents, tokens = edges // types, edges % types
        sentences, sentence_of_node, sizes = sentence_of_node[parents].unique_consecutive(
            return_inverse=True, return_counts=True
        )
        width = int(sizes.max())
        ranks = torch.arange(len(edges), device=device) - (sizes.cumsum(0) - sizes)[sentence_of_node]
        remaining = sentences if len(sentences) < sentence_count else None
        state = state.select(Selection(parents, sentence_of_node * width + ranks, width, remaining))
        sentence_count = len(sentences)

    return [group.tolist() for group in totals.split(list(map(len, candidates)))]
