"""The part of the target vocabulary that one batch is decoded over."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmnmt.text.subwords import RESERVED

_ROUND_TO = 128  # few distinct sizes, so that few kernels are compiled


@dataclass(frozen=True)
class Vocabulary:
    """Search and scoring see columns, numbered from 0. The special tokens keep their ids."""

    ids: list[int] | None = None  # each column's id, rising; None for the whole vocabulary
    columns: dict[int, int] | None = None

    @classmethod
    def of(cls, wanted: Sequence[np.ndarray], size: int) -> "Vocabulary":
        chosen = np.zeros(size, bool)
        for ids in wanted:
            chosen[ids] = True
        spare = -int(chosen.sum()) % _ROUND_TO
        chosen[np.flatnonzero(~chosen[len(RESERVED) :])[:spare] + len(RESERVED)] = True  # the earliest merges
        listed = np.flatnonzero(chosen).tolist()
        return cls(listed, dict(zip(listed, range(size), strict=False)))

    def to_columns(self, ids: Sequence[int]) -> Sequence[int]:
        """Ids that have no column are left out."""
        columns = self.columns
        return ids if columns is None else [columns[token] for token in ids if token in columns]

    def to_ids(self, columns: list[int]) -> list[int]:
        return columns if self.ids is None else list(map(self.ids.__getitem__, columns))
