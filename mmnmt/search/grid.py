"""A batch's hypotheses at one step, and the way back from the finished ones to their tokens."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

CARRIED_OVER = -1  # in place of a back-pointer, for a hypothesis that finished at an earlier step


class Grid(NamedTuple):
    """Each field is (B, K): K slots for each sentence, best first. An empty slot has the key -inf."""

    keys: Tensor  # what hypotheses are ranked by
    scores: Tensor  # log-probabilities under the distribution that is searched
    log_probabilities: Tensor  # under the model. Only sampling makes the two differ
    tokens: Tensor  # the last one
    back_pointers: Tensor  # the slot of the step before that holds the rest
    finished: Tensor

    @property
    def live(self) -> Tensor:
        return ~self.finished & (self.keys > -torch.inf)


class Finished(NamedTuple):
    key: float
    score: float
    log_probability: float
    tokens: list[int]  # in the order written, without the start tokens and EOS


def backtrack(grids: Sequence[Grid], sentences: Sequence[np.ndarray]) -> list[list[Finished]]:
    """All that finished in any step's grid, best key first. `sentences` names each grid's rows."""
    steps = np.repeat(np.arange(len(grids)), list(map(len, sentences)))
    fields = [torch.cat(field).cpu().numpy() for field in zip(*grids, strict=True)]
    history = [np.zeros((len(grids), len(sentences[0]), f.shape[1]), f.dtype) for f in fields]  # (T, B, K)
    for whole, field in zip(history, fields, strict=True):
        whole[steps, np.concatenate(sentences)] = field
    keys, scores, log_probabilities, tokens, back_pointers, finished = history

    ends = lengths, rows, _ = np.nonzero(finished & (back_pointers != CARRIED_OVER) & (keys > -np.inf))
    paths, slots = np.zeros((len(rows), len(grids)), np.int64), back_pointers[ends]
    for step in reversed(range(len(grids) - 1)):
        paths[:, step] = tokens[step, rows, slots]
        slots = np.where(step < lengths, back_pointers[step, rows, slots], slots)

    results: list[list[Finished]] = [[] for _ in sentences[0]]
    columns = rows, lengths, paths, keys[ends], scores[ends], log_probabilities[ends]
    for row, length, path, key, score, log_probability in zip(*(c.tolist() for c in columns), strict=True):
        results[row].append(Finished(key, score, log_probability, path[:length]))
    return [sorted(found, key=lambda hypothesis: -hypothesis.key) for found in results]
