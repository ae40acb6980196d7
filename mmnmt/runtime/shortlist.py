"""Decoding one batch over a part of the target vocabulary. Search sees columns, numbered from 0.

The batch shares one output layer, with a column for each id that any of its sentences may write. A sentence
gets -inf in the others' columns, so its result does not depend on its neighbours.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mmnmt.networks.contract import Network, Selection, State, to_device
from mmnmt.search.constraints import Constraints
from mmnmt.text.tokenizer import Tokenizer

_ROUND_TO = 128  # few distinct sizes, so that few kernels are compiled


class Columns:
    """The ids that search may write. With no shortlist, each id is its own column."""

    def __init__(
        self, target: Tokenizer, common: np.ndarray | None = None, own: Sequence[np.ndarray] = ()
    ) -> None:
        """Every sentence may write the `common` ids, and each its `own`."""
        self.target, special = target, target.special
        self.ids: np.ndarray | None = None
        if common is None:
            return
        is_common, is_own = np.zeros(len(target), bool), np.zeros((len(own), len(target)), bool)
        is_common[common] = is_common[[special.pad, special.end, *special.start]] = True
        is_own[np.repeat(np.arange(len(own)), list(map(len, own))), np.concatenate(own)] = True
        chosen = is_common | is_own.any(axis=0)
        chosen[np.flatnonzero(~chosen)[: -int(chosen.sum()) % _ROUND_TO]] = True
        others = np.flatnonzero(chosen & ~is_common)
        is_common[special.pad] = False  # its column comes first, and stands for all that are not common
        self.ids = np.concatenate([[special.pad], np.flatnonzero(is_common), others])
        self._bans = np.where(is_own[:, others], 0, -np.inf).astype(np.float32)  # (B, the last columns)
        self._columns = np.full(len(target), -1)
        self._columns[self.ids] = np.arange(len(self.ids))

    def of_ids(self, ids: Iterable[int]) -> list[int]:
        """Ids that have no column are left out."""
        if self.ids is None:
            return list(ids)
        return [column for column in self._columns[list(ids)].tolist() if column >= 0]

    def to_ids(self, columns: list[int]) -> list[int]:
        return columns if self.ids is None else self.ids[columns].tolist()

    def constraints(self, min_length: int, device: torch.device) -> Constraints:
        special, blank = (
            self.target.special,
            np.zeros(len(self.target if self.ids is None else self.ids), bool),
        )
        blank[self.of_ids(self.target.blank_ids)] = True
        (end,), unwritten = self.of_ids([special.end]), np.array(self.of_ids(special.unwritten), np.int64)
        start = self.of_ids(special.start)
        return Constraints(start, end, to_device(unwritten, device), to_device(blank, device), min_length)

    def restrict(self, networks: Sequence[Network], device: torch.device) -> Sequence[Network]:
        if self.ids is None:
            return networks
        ids, bans = to_device(self.ids, device), to_device(self._bans, device)
        return [_Shortlisted(network, ids, bans) for network in networks]


class _ShortlistedState(NamedTuple):
    inner: State
    sentences: Tensor  # (N,) each hypothesis's place in the batch as it began

    def select(self, selection: Selection) -> "_ShortlistedState":
        return _ShortlistedState(
            self.inner.select(selection), self.sentences.index_select(0, selection.parents)
        )


class _Shortlisted(Network):
    def __init__(self, network: Any, ids: Tensor, bans: Tensor) -> None:
        super().__init__()
        self.network, self.ids = network, ids
        self.output = network.output.shortlisted(ids, bans)

    def start(self, source: Tensor, mask: Tensor) -> _ShortlistedState:
        sentences = torch.arange(len(source), dtype=torch.float32, device=source.device)
        return _ShortlistedState(self.network.start(source, mask), sentences)

    def advance(self, tokens: Tensor, state: _ShortlistedState) -> tuple[Tensor, _ShortlistedState]:
        """The hidden vectors end in their sentence's number, for `ShortlistedLinear`."""
        hidden, inner = self.network.advance(self.ids[tokens], state.inner)
        sentences = state.sentences.repeat(len(hidden) // len(tokens))  # stacked members have more rows
        return torch.cat([hidden, sentences[:, None, None]], dim=2), state._replace(inner=inner)


class ShortlistedLinear(nn.Module):
    def __init__(self, linear: nn.Module, bans: Tensor) -> None:
        super().__init__()
        self.linear, self.bans = linear, bans

    def forward(self, hidden: Tensor) -> Tensor:
        """(N, H + 1) -> (N, columns)"""
        logits, bans = self.linear(hidden[:, :-1]), self.bans.index_select(0, hidden[:, -1].long())
        logits[:, logits.shape[1] - bans.shape[1] :] += bans
        return logits
