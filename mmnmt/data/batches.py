"""Batches of sentences of similar length, so that little work goes into padding."""

from collections.abc import Iterator, Sequence

import numpy as np


def shuffled_batches(
    source_lengths: np.ndarray, target_lengths: np.ndarray, batch_size: int, seed: Sequence[int]
) -> list[np.ndarray]:
    """One epoch's rows, a function of the seed alone. Every batch but one is full."""
    random = np.random.default_rng(seed)
    order = random.permutation(len(source_lengths))
    source, target = source_lengths[order], target_lengths[order]
    # Target lengths run up and down in turn, so a batch that spans two source lengths stays even.
    order = order[np.lexsort((np.where(source % 2, target, -target), source))]
    batches = np.split(order, range(batch_size, len(order), batch_size))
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
