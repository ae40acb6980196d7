"""A target shortlist: for each source subword, the target subwords that tend to occur with it."""

from dataclasses import dataclass

import numpy as np

TRANSLATIONS = 24  # kept for each source subword
COMMON = 2048  # subwords that every sentence may write
_NEVER_TRANSLATIONS = 640  # the most frequent, which occur with everything
_SAMPLE = 500  # occurrences that speak for a source subword


@dataclass(frozen=True, eq=False)
class Shortlist:
    common: np.ndarray  # (C,) the most frequent subwords
    translations: np.ndarray  # (source types, TRANSLATIONS), filled up with 0

    @classmethod
    def learn(
        cls,
        ids: tuple[np.ndarray, np.ndarray],
        lengths: tuple[np.ndarray, np.ndarray],
        types: tuple[int, int],
    ) -> "Shortlist":
        """Each argument holds the source's and the target's: all ids end to end, sentence lengths, sizes."""
        (source, target), (source_lengths, target_lengths) = ids, lengths
        frequencies = np.bincount(target, minlength=types[1])
        common = np.argsort(-frequencies, kind="stable")[:COMMON]
        # Between raw counts, which favour frequent subwords, and mutual information, which favours rare ones.
        discounts = np.maximum(frequencies, 1) ** -0.2
        discounts[common[:_NEVER_TRANSLATIONS]] = 0
        source_ends, target_ends = np.cumsum(source_lengths), np.cumsum(target_lengths)
        by_type = np.argsort(source.astype(np.min_scalar_type(types[0])), kind="stable")
        groups = np.split(by_type, np.cumsum(np.bincount(source, minlength=types[0]))[:-1])

        translations = np.zeros((types[0], TRANSLATIONS), np.int32)
        for subword, positions in enumerate(groups):
            rows = np.searchsorted(source_ends, positions[:: len(positions) // _SAMPLE + 1], side="right")
            sizes = target_lengths[rows]
            companions = target[
                np.repeat(target_ends[rows] - np.cumsum(sizes), sizes) + np.arange(sizes.sum())
            ]
            seen, counts = np.unique(companions, return_counts=True)
            best = seen[np.argsort(-counts * discounts[seen], kind="stable")[:TRANSLATIONS]]
            translations[subword, : len(best)] = best
        return cls(common.astype(np.int32), translations)

    def union(self, other: "Shortlist") -> "Shortlist":
        if np.array_equal(self.translations, other.translations) and np.array_equal(
            self.common, other.common
        ):
            return self
        return Shortlist(
            np.union1d(self.common, other.common), np.hstack([self.translations, other.translations])
        )
