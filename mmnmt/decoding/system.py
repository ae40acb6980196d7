"""The models and settings that a decoder works with."""

from collections.abc import Sequence
from dataclasses import dataclass

from mmnmt.decoding.execution import Execution
from mmnmt.decoding.length import LengthScore
from mmnmt.decoding.team import Team
from mmnmt.errors import UserError, require_range
from mmnmt.networks.model import Direction, Model


@dataclass(frozen=True)
class System:
    models: Sequence[Model]
    weights: Sequence[float]
    length_score: LengthScore
    execution: Execution
    seed: int = 0

    def __post_init__(self) -> None:
        if len(self.weights) != len(self.models):
            raise UserError(
                f"expected one weight for each of {len(self.models)} models, got {len(self.weights)}"
            )
        for weight in self.weights:
            require_range("a model's weight", weight, 0)
        first = self.models[0]
        for model in self.models:
            if model.text.language_pair != first.text.language_pair:
                raise UserError(
                    f"{first.name} translates {first.text.language_pair} and {model.name} "
                    f"{model.text.language_pair}: list models of one language pair"
                )
            if model.text.pretokenized != first.text.pretokenized:
                raise UserError(
                    f"only one of {first.name} and {model.name} was trained on pretokenized text: "
                    "list models that read the same kind of text"
                )

    @property
    def directions(self) -> set[Direction]:
        return {model.direction for model in self.models}

    def team(self, direction: Direction | None = None) -> Team:
        """One ensemble of all the models, or of one direction's."""
        return self._team(self._members(direction))

    def teams(self, direction: Direction) -> list[Team]:
        """One direction's models as ensembles, one for each target vocabulary."""
        groups: dict[str, list[tuple[Model, float]]] = {}
        for model, weight in self._members(direction):
            groups.setdefault(model.text.target.json, []).append((model, weight))
        return [self._team(members) for members in groups.values()]

    def _members(self, direction: Direction | None) -> list[tuple[Model, float]]:
        members = [
            (model, weight)
            for model, weight in zip(self.models, self.weights, strict=True)
            if weight and direction in (None, model.direction)
        ]
        if not members:
            raise UserError(
                f"this decoder needs at least one {direction or 'listed'} model with a weight above 0"
            )
        return members

    def _team(self, members: Sequence[tuple[Model, float]]) -> Team:
        return Team([model for model, _ in members], [weight for _, weight in members], self.execution)
