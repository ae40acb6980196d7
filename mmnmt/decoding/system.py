"""The models and settings that a decoder works with."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from mmnmt.decoding.execution import Execution
from mmnmt.decoding.length import LengthScore
from mmnmt.decoding.team import Team
from mmnmt.errors import UserError, require_range
from mmnmt.networks.ensemble import Averaging
from mmnmt.networks.model import Direction, Model

_Members = Sequence[tuple[Model, float]]


@dataclass(frozen=True)
class System:
    models: Sequence[Model]
    weights: Sequence[float]
    length_score: LengthScore
    execution: Execution
    averaging: Averaging = "arithmetic"
    seed: int = 0

    def __post_init__(self) -> None:
        if len(self.weights) != len(self.models):
            raise UserError(
                f"expected one weight for each of {len(self.models)} models, got {len(self.weights)}"
            )
        for weight in self.weights:
            require_range("a model's weight", weight, 0)
        if self.averaging not in get_args(Averaging):
            raise UserError(f"averaging must be {' or '.join(get_args(Averaging))}, got {self.averaging!r}")
        first = self.models[0]
        for model in self.models:
            if model.text.pretokenized != first.text.pretokenized:
                raise UserError(
                    f"only one of {first.name} and {model.name} was trained on pretokenized text: "
                    "list models that read the same kind of text"
                )

    def require_one_language_pair(self) -> None:
        first = self.models[0]
        for model in self.models:
            if model.text.language_pair != first.text.language_pair:
                raise UserError(
                    f"{first.name} translates {first.text.language_pair} and {model.name} "
                    f"{model.text.language_pair}: list models of one language pair"
                )

    @property
    def directions(self) -> set[Direction]:
        return {model.direction for model in self.models}

    def team(self, direction: Direction | None = None) -> Team:
        """One ensemble of all the models, or of one direction's."""
        return self._team(self._members(direction))

    def teams(self, direction: Direction) -> list[tuple[Team, float]]:
        """One direction's models as ensembles, one for each target vocabulary, each with a weight.

        These add up to the models' mean weight, so a direction counts no more for having more models.
        """
        members = self._members(direction)
        groups: dict[str, list[tuple[Model, float]]] = {}
        for model, weight in members:
            groups.setdefault(model.text.target.json, []).append((model, weight))
        return [
            (self._team(group), sum(weight for _, weight in group) / len(members))
            for group in groups.values()
        ]

    def _members(self, direction: Direction | None) -> _Members:
        """A model of weight 0 is left out, unless that would leave none."""
        members = [
            (model, weight)
            for model, weight in zip(self.models, self.weights, strict=True)
            if direction in (None, model.direction)
        ]
        if not members:
            raise UserError(f"this decoder needs at least one {direction} model")
        return [(model, weight) for model, weight in members if weight] or members

    def _team(self, members: _Members) -> Team:
        weights = [weight or 1.0 for _, weight in members]
        return Team([model for model, _ in members], weights, self.averaging, self.execution)
