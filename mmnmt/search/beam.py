"""The one search loop. Greedy search is width 1, and sampling is another `Ranking`.

Each sentence has K slots. At every step its finished hypotheses and the children of its live ones compete
for them. Only live hypotheses go through the network, and a sentence leaves once it has none.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
import torch
from torch import Tensor

from mmnmt.networks.contract import Selection
from mmnmt.search.constraints import Constraints
from mmnmt.search.ensemble import Ensemble, EnsembleState
from mmnmt.search.grid import CARRIED_OVER, Finished, Grid, backtrack
from mmnmt.search.ranking import Ranking


@dataclass(frozen=True)
class BeamSearch:
    ensemble: Ensemble
    ranking: Ranking
    constraints: Constraints
    width: int

    def run(
        self, sources: Sequence[tuple[Tensor, Tensor]], lines: Tensor, limits: np.ndarray
    ) -> list[list[Finished]]:
        """Every hypothesis that finished inside the beam, best key first, for each of B sentences.

        Each member has its (B, S) ids and mask. A sentence's line number seeds its samples.
        """
        *prompt, start = self.constraints.start
        beam, state = self.first_beam(start, lines), self.ensemble.start(sources, prompt)
        parents = np.full((len(lines), self.width), -1)
        parents[:, 0] = sentences = np.arange(len(lines))
        grids, grid_sentences = [], []

        for length in count():
            # Between steps, sizes change: the live hypotheses become rows, and ended sentences leave.
            sentences = sentences[(parents >= 0).any(axis=1)]
            if not len(sentences):
                break
            selection = Selection.of(parents, lines.device)
            beam, lines = Grid(*map(selection.remaining, beam)), selection.remaining(lines)
            state = state.select(selection)
            tokens_left = self.constraints.tokens_left(limits[sentences], length, selection)

            beam, parent_rows, state = self.step(beam, state, selection, length, lines, tokens_left)

            grids.append(beam)
            grid_sentences.append(sentences)
            parents = parent_rows.cpu().numpy()  # the step's one wait for the device

        return backtrack(grids, grid_sentences)

    def step(
        self,
        beam: Grid,
        state: EnsembleState,
        selection: Selection,
        length: int,
        lines: Tensor,
        tokens_left: Tensor | None,
    ) -> tuple[Grid, Tensor, EnsembleState]:
        """One more token after `length`. Tensors in and out, and no size depends on their values."""
        tokens = selection.to_rows(beam.tokens)  # (N,)
        # 1. Predict. An end that is forced may be very unlikely, so it needs exact values.
        hidden, state = self.ensemble.advance(tokens, state)
        exact = None if tokens_left is None else slice(None)
        log_probabilities = self.ensemble.log_probabilities(hidden, exact)  # (N, V)
        # 2. Constrain.
        self.constraints.apply(log_probabilities, tokens, length, tokens_left)
        return *self.choose(beam, log_probabilities, selection.rows, length + 1, lines), state

    def choose(
        self, beam: Grid, log_probabilities: Tensor, rows: Tensor, length: int, lines: Tensor
    ) -> tuple[Grid, Tensor]:
        """The next beam, and for each of its slots the row that it continues, or -1 if it is not live."""
        # 3. Expand: the K best children of each sentence's live hypotheses.
        children = self.ranking.best_children(beam, log_probabilities, rows, length, lines)
        children = children._replace(finished=children.tokens == self.constraints.end)
        # 4. Compete, and 5. prune.
        beam = compete(children, beam)
        beam = beam._replace(keys=self.ranking.prune(beam.keys, length))
        return beam, rows.gather(1, beam.back_pointers.clamp(min=0)).where(beam.live, -1)

    def first_beam(self, start: int, lines: Tensor) -> Grid:
        """Each sentence's first slot holds the empty prefix."""
        zeros = torch.zeros(len(lines), self.width, device=lines.device)
        keys = torch.full_like(zeros, -torch.inf)
        keys[:, 0] = self.ranking.root_keys(lines)
        return Grid(keys, zeros, zeros, zeros.long() + start, zeros.long(), zeros.bool())


def compete(children: Grid, beam: Grid) -> Grid:
    """The K best among the children and the finished hypotheses. Those hold no slot by right."""
    finished = beam._replace(
        keys=beam.keys.where(beam.finished, -torch.inf),
        back_pointers=torch.full_like(beam.back_pointers, CARRIED_OVER),
    )
    candidates = Grid(*(torch.cat(pair, dim=1) for pair in zip(children, finished, strict=True)))  # (B, 2K)
    best = candidates.keys.topk(beam.keys.shape[1]).indices
    return Grid(*(field.gather(1, best) for field in candidates))
