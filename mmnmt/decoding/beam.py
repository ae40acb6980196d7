"""Beam search, on one model or on an ensemble."""

from collections.abc import Sequence
from dataclasses import dataclass

from mmnmt.decoding.decoder import Decoder, register
from mmnmt.decoding.hypothesis import Hypothesis, Source, first_distinct
from mmnmt.decoding.system import System
from mmnmt.decoding.team import Team
from mmnmt.errors import MAX_BEAM_SIZE, UserError, require_range
from mmnmt.search.ranking import ByScore


@register("beam")
@dataclass(kw_only=True)
class Beam(Decoder):
    """Beam search: the best hypotheses that ever finished in the beam.

    Args:
        beam_size: Slots for which finished and live hypotheses compete.
    """

    beam_size: int = 10

    def decode(self, system: System, sources: Sequence[Source], n_best: int) -> list[list[Hypothesis]]:
        return self.search(system, self.generators(system), sources, n_best)

    def search(
        self, system: System, team: Team, sources: Sequence[Source], n_best: int, feature: str | None = None
    ) -> list[list[Hypothesis]]:
        ranking = ByScore(system.length_score, system.execution.prune_gap)
        results = team.search(sources, ranking, self.beam_size, self.limits)
        return [first_distinct(team.hypotheses(found, feature), n_best) for found in results]

    def check(self, system: System, n_best: int) -> None:
        super().check(system, n_best)
        require_range("beam_size", self.beam_size, 1, MAX_BEAM_SIZE)
        if n_best > self.list_size(system):
            raise UserError(
                f"n_best {n_best} is above the beam size {self.beam_size}: raise --decoder.beam_size"
            )

    def list_size(self, system: System) -> int:
        return self.beam_size


@register("ensemble_beam")
@dataclass(kw_only=True)
class EnsembleBeam(Beam):
    """Beam search on the mean of the members' probabilities. One model is an ensemble of one."""
