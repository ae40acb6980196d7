"""Decoding one batch over a part of the target vocabulary. Search sees columns, numbered from 0."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mmnmt.networks.contract import Network, to_device
from mmnmt.search.constraints import Constraints
from mmnmt.text.tokenizer import Tokenizer

_ROUND_TO = 128  # few distinct sizes, so that few kernels are compiled


class Columns:
    """The ids that search may write. With no shortlist, each id is its own column."""

    def __init__(self, target: Tokenizer, wanted: Sequence[np.ndarray] | None = None) -> None:
        self.target, types, special = target, len(target), target.special
        self.ids: list[int] | None = None
        if wanted is not None:
            chosen = np.zeros(types, bool)
            chosen[np.concatenate([*wanted, [special.pad, special.end, *special.start]])] = True
            chosen[np.flatnonzero(~chosen)[::-1][: -int(chosen.sum()) % _ROUND_TO]] = True
            chosen[special.pad] = False
            self.ids = [special.pad, *np.flatnonzero(chosen).tolist()]  # the first stands for all the rest
            self._columns = dict(zip(self.ids, range(types), strict=False))

    def of_ids(self, ids: Iterable[int]) -> list[int]:
        """Ids that have no column are left out."""
        return list(ids) if self.ids is None else [self._columns[own] for own in ids if own in self._columns]

    def to_ids(self, columns: list[int]) -> list[int]:
        return columns if self.ids is None else list(map(self.ids.__getitem__, columns))

    def constraints(self, min_length: int, device: torch.device) -> Constraints:
        special, blank = self.target.special, np.zeros(len(self.ids or self.target), bool)
        blank[self.of_ids(self.target.blank_ids)] = True
        (end,), unwritten = self.of_ids([special.end]), np.array(self.of_ids(special.unwritten), np.int64)
        start = self.of_ids(special.start)
        return Constraints(start, end, to_device(unwritten, device), to_device(blank, device), min_length)

    def restrict(self, networks: Sequence[Network], device: torch.device) -> Sequence[Network]:
        if self.ids is None:
            return networks
        ids = to_device(np.array(self.ids), device)
        return [_Shortlisted(network, ids) for network in networks]


class _Shortlisted(Network):
    def __init__(self, network: Any, ids: Tensor) -> None:
        super().__init__()
        self.network, self.ids, self.output = network, ids, network.output.subset(ids)

    def start(self, source: Tensor, mask: Tensor) -> Any:
        return self.network.start(source, mask)

    def advance(self, tokens: Tensor, state: Any) -> tuple[Tensor, Any]:
        return self.network.advance(self.ids[tokens], state)
