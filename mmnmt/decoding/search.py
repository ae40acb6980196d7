"""The one search loop. Greedy search is width 1, and sampling is another `Ranking`.

Each sentence has K slots. At every step its finished hypotheses and the children of its live ones compete
for them. Only live hypotheses go through the network, and a sentence leaves once it has none.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

import torch
from torch import Tensor

from mmnmt.decoding.ranking import Prefixes, Ranking
from mmnmt.networks.contract import Selection
from mmnmt.networks.ensemble import Ensemble, EnsembleState
from mmnmt.text.subwords import BOS, EOS


class Finished(NamedTuple):
    key: float
    score: float
    log_probability: float
    tokens: list[int]  # in the order written, without BOS and EOS


@dataclass(frozen=True)
class Rules:
    """What a hypothesis may say next."""

    min_length: int
    max_lengths: Sequence[int]  # one for each sentence
    blank_tokens: Sequence[int] = ()  # tokens that print nothing


def search(
    ensemble: Ensemble, state: EnsembleState, lines: Tensor, ranking: Ranking, width: int, rules: Rules
) -> list[list[Finished]]:
    """Every hypothesis that finished inside the beam, best key first, for each of the (B,) lines."""
    device = lines.device
    zeros = torch.zeros(len(lines), device=device)
    rows = torch.arange(len(lines), device=device)
    live = Prefixes(rows, lines, torch.full_like(lines, BOS)[:, None], zeros, zeros, ranking.root_keys(lines))
    slots = torch.arange(len(lines), device=device) * width  # (N,) places in the flat (B, K) grid
    finished_keys = torch.full((len(lines), width), -torch.inf, device=device)  # (B, K)
    max_lengths = torch.tensor(rules.max_lengths, device=device)  # (B,)
    finished: list[Prefixes] = []

    for length in count():
        probabilities, state = ensemble.probabilities(live.tokens[:, -1], state)  # (N, V)
        _apply_rules(probabilities, live, length, rules, max_lengths, slots, width)
        keys, parents, children = _compete(probabilities, live, slots, finished_keys, ranking)

        is_child = children.keys.view_as(keys) > -torch.inf  # (B, K); else finished earlier, or empty
        goes_on = is_child & (children.tokens[:, -1].view_as(keys) != EOS)
        finished.append(children[(is_child ^ goes_on).flatten().nonzero()[:, 0]])
        finished_keys = keys.masked_fill(goes_on, -torch.inf)

        slots = goes_on.flatten().nonzero()[:, 0]
        if not len(slots):
            break
        live, parents = children[slots], parents[slots]
        sentences = goes_on.any(dim=1).nonzero()[:, 0]
        some_left = len(sentences) < len(keys)
        if some_left:
            finished_keys, max_lengths = finished_keys[sentences], max_lengths[sentences]
            slots = goes_on[sentences].flatten().nonzero()[:, 0]
        state = state.select(Selection(parents, slots, width, sentences if some_left else None))

    return _by_sentence(finished, len(lines))


def _apply_rules(
    probabilities: Tensor,
    live: Prefixes,
    length: int,
    rules: Rules,
    max_lengths: Tensor,
    slots: Tensor,
    width: int,
) -> None:
    """Zero the probabilities of the tokens that may not follow `length` others."""
    probabilities[:, : EOS + (length < rules.min_length)] = 0  # PAD and BOS come before EOS
    if rules.min_length and rules.blank_tokens and length < 2:
        # One of the first two tokens must print something, or the line could come out empty.
        blank = torch.tensor(rules.blank_tokens, device=slots.device)
        urgent = max_lengths[slots // width] == 1 if length == 0 else torch.isin(live.tokens[:, -1], blank)
        probabilities[:, blank] *= ~urgent[:, None]
        probabilities[:, EOS] *= ~urgent
    if length >= min(rules.max_lengths):
        # At its limit a hypothesis pays for EOS like any other, so forced scoring agrees with search.
        must_end = max_lengths[slots // width] <= length
        ending = probabilities[:, EOS].clamp(min=torch.finfo(torch.float32).tiny)
        probabilities *= ~must_end[:, None]
        probabilities[:, EOS] = torch.where(must_end, ending, probabilities[:, EOS])


def _compete(
    probabilities: Tensor, live: Prefixes, slots: Tensor, finished_keys: Tensor, ranking: Ranking
) -> tuple[Tensor, Tensor, Prefixes]:
    """Fill the slots anew. Gives their keys (B, K), and for each a parent row and a child (B * K,).

    Where a finished hypothesis won the slot, or nothing did, the child's key is -inf.
    """
    sentences, width = finished_keys.shape
    device, types = slots.device, probabilities.shape[1]
    masses = ranking.masses(probabilities)

    # The K best tokens lie in the K best blocks, so no top-k or logarithm ever sees the whole vocabulary.
    size = 1 << (types.bit_length() // 2)
    whole = types // size * size
    pooled = ranking.pool(masses[:, :whole].unflatten(1, (-1, size)))  # (N, blocks)
    if whole < types:
        pooled = torch.cat([pooled, ranking.pool(masses[:, None, whole:])], dim=1)
    blocks = pooled.shape[1]
    live = replace(live, scores=live.scores - ranking.log_totals(pooled))
    block_names = torch.arange(types, types + blocks, device=device)
    block_keys = ranking.keys(live, live.scores[:, None] + pooled.log(), block_names)
    grid = block_keys.new_full((sentences * width, blocks), -torch.inf).index_copy_(0, slots, block_keys)
    grid.nan_to_num_(-torch.inf, neginf=-torch.inf)  # a prefix that may not go on at all
    block_keys, best = grid.view(sentences, -1).topk(width, sorted=False)  # (B, K * blocks) -> (B, K)

    first_slots = torch.arange(0, sentences * width, width, device=device)[:, None]
    rows = torch.searchsorted(slots, first_slots + best // blocks).clamp_(max=len(slots) - 1).flatten()
    tokens = (best % blocks).view(-1, 1) * size + torch.arange(size, device=device)  # (B * K, size)
    places = tokens.clamp(max=types - 1) + (rows * types)[:, None]
    candidates = replace(live[rows], keys=block_keys.flatten())
    scores = candidates.scores[:, None] + masses.take(places).masked_fill_(tokens >= types, 0).log_()
    keys = ranking.keys(candidates, scores, tokens).masked_fill_(
        candidates.keys[:, None] == -torch.inf, -torch.inf
    )

    keys, best = torch.cat([keys.view(sentences, -1), finished_keys], dim=1).topk(width)
    keys = ranking.prune(keys, live.tokens.shape[1])
    is_old = best >= width * size
    chosen = (best.masked_fill_(is_old, 0) + first_slots * size).flatten()  # into (B * K * size,)
    rows = rows[chosen // size]
    parents = live[rows]
    children = Prefixes(
        parents.sentences,
        parents.lines,
        torch.cat([parents.tokens, tokens.take(chosen)[:, None]], dim=1),
        parents.log_probabilities + probabilities.take(places.take(chosen)).log_(),
        scores.take(chosen),
        keys.masked_fill(is_old, -torch.inf).flatten(),
    )
    return keys, rows, children


def _by_sentence(finished: Sequence[Prefixes], count: int) -> list[list[Finished]]:
    results: dict[int, list[Finished]] = {line: [] for line in range(count)}
    for group in finished:
        columns = group.sentences, group.keys, group.scores, group.log_probabilities, group.tokens[:, 1:-1]
        for line, *fields in zip(*(column.tolist() for column in columns), strict=True):
            results[line].append(Finished(*fields))
    return [sorted(found, key=lambda hypothesis: -hypothesis.key) for found in results.values()]
