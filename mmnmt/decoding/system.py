"""The models and settings that a decoder works with."""

from collections.abc import Container, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, get_args

from mmnmt.decoding.model import Direction, Model
from mmnmt.decoding.team import Team
from mmnmt.errors import UserError, require_range
from mmnmt.runtime.execution import Execution
from mmnmt.search.ensemble import Averaging
from mmnmt.search.length import LengthScore
from mmnmt.text.languages import language_code
from mmnmt.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from mmnmt.decoding.scorers import Scorer

_Members = Sequence[tuple[Model, float]]


@dataclass(frozen=True)
class System:
    models: Sequence[Model]
    weights: Sequence[float]
    length_score: LengthScore
    execution: Execution
    averaging: Averaging = "arithmetic"
    seed: int = 0
    source_lang: str | None = None  # tells target-to-source models from the others
    scorers: Mapping[str, "Scorer"] = field(default_factory=dict)  # beside the models, by feature
    low_memory: bool = False  # a team unloads all other models before it works
    known_scores: dict[Hashable, float] | None = None  # in tuning, which meets the same candidates again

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

    @cached_property
    def languages(self) -> tuple[str, str]:
        return languages_of(self.models, self.source_lang)

    def is_reverse(self, model: Model) -> bool:
        return model.text.languages != self.languages

    def tokenizers(self, language: int) -> list[Tokenizer]:
        """The distinct ones that the models have for the source (0) or the target (1)."""
        own = (model.text[language ^ self.is_reverse(model)] for model in self.models)
        return list({tokenizer.fingerprint: tokenizer for tokenizer in own}.values())

    def team(self, direction: Direction | None = None) -> Team:
        """One ensemble of all the models, or of one direction's."""
        for model in filter(self.is_reverse, self.models if direction is None else ()):
            raise UserError(f"{model.name} translates {model.text.language_pair}, so it can only rerank")
        if self.scorers and direction is None:
            raise UserError("a language model can only rerank: use the bidirectional_rerank or mbr decoder")
        if not (members := self._members(direction, reverse=False)):
            raise UserError(f"this decoder needs at least one {direction} model")
        return self._team(members, len(members))

    def teams(self, taken: Container[str] = ()) -> dict[str, Team]:
        """The models as ensembles, one for each direction and target vocabulary, by their feature's name.

        A direction's weights add up to its models' mean, so it counts no more for having more models.
        """
        teams: dict[str, Team] = {}
        for prefix in "", "reverse_":
            for direction in get_args(Direction):
                members = self._members(direction, reverse=bool(prefix))
                for vocabulary in dict.fromkeys(model.text.target.fingerprint for model, _ in members):
                    names = (f"{prefix}{direction}_{number}".removesuffix("_1") for number in count(1))
                    name = next(name for name in names if name not in taken and name not in teams)
                    own = [member for member in members if member[0].text.target.fingerprint == vocabulary]
                    teams[name] = self._team(own, len(members))
        return teams

    def _members(self, direction: Direction | None, reverse: bool) -> _Members:
        """A model of weight 0 is left out, unless that would leave none."""
        members = [
            (model, weight)
            for model, weight in zip(self.models, self.weights, strict=True)
            if direction in (None, model.direction) and self.is_reverse(model) == reverse
        ]
        return [(model, weight) for model, weight in members if weight] or members

    def _team(self, members: _Members, direction_size: int) -> Team:
        models, weights = zip(*members, strict=True)
        others = [model for model in self.models if model not in models and self.low_memory]
        shares = [weight or 1.0 for weight in weights]
        return Team(models, shares, self.averaging, self.execution, sum(weights) / direction_size, others)


def languages_of(models: Sequence[Model], source_lang: str | None) -> tuple[str, str]:
    """The source's and the target's."""
    first = models[0]
    for model in models:
        if sorted(model.text.languages) != sorted(first.text.languages):
            raise UserError(
                f"{first.name} translates {first.text.language_pair} and {model.name} "
                f"{model.text.language_pair}: list models of one language pair"
            )
        if model.text.languages != first.text.languages and not source_lang:
            raise UserError("the models translate both ways: name the source's language with --source_lang")
    source, target = first.text.languages
    given = language_code(source_lang or source)
    if given not in (source, target):
        raise UserError(f"--source_lang is {source_lang}, but the models are for {first.text.language_pair}")
    return given, target if given == source else source
