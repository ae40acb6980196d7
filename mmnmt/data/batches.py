"""Batches of sentences of similar length, so that little work goes into padding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class BatchSize:
    count: int
    unit: Literal["sentences", "tokens"] = "sentences"

    def times(self, factor: int) -> "BatchSize":
        return BatchSize(self.count * factor, self.unit)

    def __str__(self) -> str:
        return f"{self.count} {self.unit}"


def shuffled_batches(
    source_lengths: np.ndarray, target_lengths: np.ndarray, size: BatchSize, seed: Sequence[int]
) -> list[np.ndarray]:
    """One epoch's rows, a function of the seed alone. The number of batches is the same for any seed."""
    random = np.random.default_rng(seed)
    order = random.permutation(len(source_lengths))
    source, target = source_lengths[order], target_lengths[order]
    # Target lengths run up and down in turn, so a batch that spans two source lengths stays even.
    order = order[np.lexsort((np.where(source % 2, target, -target), source))]
    costs = np.maximum(source_lengths, target_lengths + 1) if size.unit == "tokens" else np.ones_like(order)
    numbers = (np.cumsum(costs[order]) - 1) // size.count
    batches = np.split(order, np.flatnonzero(np.diff(numbers)) + 1)
    return [batches[index] for index in random.permutation(len(batches))]


def sorted_batches(lengths: Sequence[int], batch_size: int) -> Iterator[list[int]]:
    """Indices by rising length. Long sentences get smaller batches, which bounds memory."""
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) + 1) * max(lengths[index], 64) > batch_size * 64:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
