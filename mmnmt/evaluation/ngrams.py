"""N-gram counts for many segments at once. A text is an array of ids, of words or of characters."""

from collections.abc import Sequence
from itertools import chain, count

import numpy as np


def word_ids(texts: Sequence[Sequence[str]]) -> np.ndarray:
    """The texts run together. A word's id is the place of its first use."""
    places: dict[str, int] = {}
    return np.fromiter(map(places.setdefault, chain.from_iterable(texts), count()), np.int64)


def character_ids(texts: Sequence[str]) -> np.ndarray:
    """The code points of the texts run together."""
    return np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<u4")


def ngram_totals(lengths: np.ndarray, orders: int) -> np.ndarray:
    """(segments, orders): how many n-grams a text of each length has."""
    return np.maximum(lengths[:, None] - np.arange(orders), 0)


def clipped_matches(ids: np.ndarray, lengths: np.ndarray, orders: int) -> np.ndarray:
    """(segments, orders): Σ min(count in the hypothesis, greatest count in a reference), over the n-grams.

    Args:
        ids: Every hypothesis, then every segment of each reference in turn.
        lengths: Of those texts, as (1 + references, segments).
        orders: The longest n-gram.
    """
    sides, segments = lengths.shape
    matches = np.zeros((segments, orders), np.int64)
    sizes, types = lengths.ravel(), int(ids.max(initial=0)) + 1
    side_of = np.repeat(np.arange(sides), lengths.sum(axis=1))
    end_of = np.repeat(sizes.cumsum(), sizes)
    # Two places have one `gram` if they begin the same n-gram in the same segment. At first n is 0.
    places, segment_of = np.arange(len(ids)), np.arange(segments)
    grams = np.repeat(np.tile(segment_of, sides), sizes)
    for order in range(orders):
        distinct, grams = np.unique(grams * types + ids[places + order], return_inverse=True)
        segment_of = segment_of[distinct // types]
        counts = np.bincount(side_of[places] * len(distinct) + grams, minlength=sides * len(distinct))
        counts = counts.reshape(sides, len(distinct))
        clipped = np.minimum(counts[0], counts[1:].max(axis=0))
        matches[:, order] = np.bincount(segment_of, clipped, segments)
        # Only a match can grow into a longer one.
        growing = np.flatnonzero((clipped[grams] > 0) & (places + order + 1 < end_of[places]))
        places, grams = places[growing], grams[growing]
    return matches
