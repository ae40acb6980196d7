"""Forced scoring over a prefix tree: a sentence's candidates pay once for a beginning that they share."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mmnmt.networks.contract import Selection, to_device
from mmnmt.search.ensemble import Ensemble


def force(
    ensemble: Ensemble,
    sources: Sequence[tuple[Tensor, Tensor]],
    start: Sequence[int],
    candidates: Sequence[Sequence[Sequence[int]]],
) -> list[list[float]]:
    """The log-probability of each sentence's candidates, which are given in the order written, with EOS.

    The tree is known beforehand, so it is walked on the host, and nothing waits for the device until the end.
    """
    flat = [tokens for group in candidates for tokens in group]
    lengths, sizes = np.array(list(map(len, flat))), list(map(len, candidates))
    targets = np.array([[*tokens, *[0] * (lengths.max() - len(tokens))] for tokens in flat])
    types = targets.max() + 1

    # The tree's nodes at one depth are the network's rows. At the root, each sentence is one node.
    sentences = np.arange(len(candidates))  # of each node
    tokens, parents = np.full(len(candidates), start[-1]), sentences[:, None]
    unfinished, nodes = np.arange(len(flat)), np.repeat(sentences, sizes)  # candidates, and each one's node
    state, device = ensemble.start(sources, start[:-1]), sources[0][0].device
    owners, terms = [], []

    for depth in range(lengths.max()):
        hidden, state = ensemble.advance(
            to_device(tokens, device), state.select(Selection.of(parents, device))
        )
        following = targets[unfinished, depth]
        terms.append(
            ensemble.log_probabilities(hidden, (to_device(nodes, device), to_device(following, device)))
        )
        owners.append(unfinished)

        goes_on = lengths[unfinished] > depth + 1
        unfinished = unfinished[goes_on]
        edges, nodes = np.unique((nodes * types + following)[goes_on], return_inverse=True)
        tokens = edges % types
        parents, sentences = _as_grid(edges // types, sentences)

    totals = np.bincount(np.concatenate(owners), torch.cat(terms).cpu().numpy())
    return [group.tolist() for group in np.split(totals, np.cumsum(sizes)[:-1])]


def _as_grid(parents: np.ndarray, sentences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The new nodes' rising parents as `Selection.of` takes them, and their sentences' new rows."""
    own = sentences[parents]
    slots = np.arange(len(own)) - np.searchsorted(own, own)
    grid = np.full((sentences[-1] + 1, slots.max(initial=0) + 1), -1)
    grid[own, slots] = parents
    return grid, np.unique(own, return_inverse=True)[1]
