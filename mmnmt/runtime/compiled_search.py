"""Beam search whose choice of the next beam is one compiled call. One build serves every model."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from mmnmt.runtime.compiled_method import CompiledMethod, cache_folder
from mmnmt.search.beam import BeamSearch
from mmnmt.search.grid import Grid
from mmnmt.search.length import LengthScore
from mmnmt.search.ranking import ByScore

_LOADING = threading.Lock()


def compiled_search() -> Callable[..., BeamSearch]:
    """Takes the arguments of `BeamSearch`, with `ByScore` as the ranking."""
    with _LOADING:
        return partial(_CompiledSearch, method=_compiled_choice(cache_folder()))


@dataclass(frozen=True)
class _CompiledSearch(BeamSearch):
    method: CompiledMethod

    def choose(
        self, beam: Grid, log_probabilities: Tensor, rows: Tensor, length: int, lines: Tensor
    ) -> tuple[Grid, Tensor]:
        ranking = cast(ByScore, self.ranking)
        score = ranking.length_score
        numbers = length, self.constraints.end, score.word_penalty, score.exponent, ranking.prune_gap
        return self.method(beam, log_probabilities, rows, torch.from_numpy(np.array(numbers, np.float32)))


class _UncheckedLengthScore(LengthScore):
    def __post_init__(self) -> None:
        """A trace cannot look at values."""


class _Choice(nn.Module):
    def choose(self, beam: Grid, log_probabilities: Tensor, rows: Tensor, numbers: Any) -> Any:
        """`BeamSearch.choose`, with a tensor for every number that would otherwise be built in."""
        length, end, word_penalty, exponent, prune_gap = numbers.unbind()
        ranking = ByScore(_UncheckedLengthScore(word_penalty, exponent), prune_gap)
        search: Any = SimpleNamespace(ranking=ranking, constraints=SimpleNamespace(end=end))
        return BeamSearch.choose(search, beam, log_probabilities, rows, length, rows)


@cache
def _compiled_choice(folder: Path) -> CompiledMethod:
    with torch.inference_mode():
        return CompiledMethod(_Choice(), "choose", _example(3, 5, 11, 1000), _example(4, 7, 13, 1500))


def _example(sentences: int, width: int, hypotheses: int, types: int) -> tuple[Any, ...]:
    draws, shape = torch.Generator().manual_seed(0), (sentences, width)
    scores = (-torch.rand(shape, generator=draws) for _ in range(3))
    tokens, slots, rows = (
        torch.randint(limit, shape, generator=draws) for limit in (types, width, hypotheses)
    )
    beam = Grid._make([*scores, tokens, slots, slots == 0])
    return beam, -torch.rand(hypotheses, types, generator=draws), rows, torch.tensor([3, 2, 0.5, 0, 3])
