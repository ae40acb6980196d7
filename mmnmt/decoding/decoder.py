"""The plug-in point: a decoder turns sources into ranked hypotheses, and is found by name."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeVar

from mmnmt.decoding.hypothesis import Hypothesis, Source
from mmnmt.decoding.system import System
from mmnmt.decoding.team import Team
from mmnmt.errors import MAX_LINE_SUBWORDS, UserError, require_range
from mmnmt.search.length import LengthLimits
from mmnmt.text.tokenizer import Tokenizer


@dataclass(kw_only=True)
class Decoder(ABC):
    """A subclass's dataclass fields are its `--decoder.*` options.

    Args:
        min_length: Fewest subwords in a translation.
        max_length: Most subwords in a translation. By default 10 more than three times its source's.
    """

    name: ClassVar[str]
    needs_whole_lines: ClassVar[bool] = False  # else a line's sentences are decoded apart

    min_length: int = 1
    max_length: int | None = None

    @abstractmethod
    def decode(self, system: System, sources: Sequence[Source], n_best: int) -> list[list[Hypothesis]]:
        """For each source, hypotheses with distinct texts, best first. No source is blank.

        Only the first `n_best` are used, so a decoder may leave out the rest.
        """

    def generators(self, system: System) -> Team:
        """The ensemble whose ids the hypotheses hold."""
        return system.team()

    def check(self, system: System, n_best: int) -> None:
        """Raise `UserError` for options or models that cannot work, before any decoding."""
        require_range("n_best", n_best, 1)
        require_range("min_length", self.min_length, 0, MAX_LINE_SUBWORDS)
        if self.max_length is not None:
            require_range("max_length", self.max_length, max(self.min_length, 1), 4 * MAX_LINE_SUBWORDS)
        if not any(system.weights):
            raise UserError("every model has weight 0: raise one of them")
        self.generators(system)
        self.weights(system)

    def weights(self, system: System) -> dict[str, float]:
        """Of the features that it ranks by, if there are several for tuning to set."""
        return {}

    def target(self, system: System) -> Tokenizer:
        """The one in whose subwords lengths are counted."""
        return self.generators(system).target

    @property
    def uses_word_penalty(self) -> bool:
        return True

    def list_size(self, system: System) -> int:
        """The most hypotheses that it can give for a source."""
        return 1

    @property
    def limits(self) -> LengthLimits:
        return LengthLimits(self.min_length, self.max_length)


DecoderClass = TypeVar("DecoderClass", bound=type[Decoder])

DECODERS: dict[str, type[Decoder]] = {}


def register(name: str) -> Callable[[DecoderClass], DecoderClass]:
    """Class decorator that makes a decoder available as `--decoder name`."""

    def add(decoder: DecoderClass) -> DecoderClass:
        if name in DECODERS and DECODERS[name].__module__ != decoder.__module__:
            raise UserError(f"a decoder named {name} already exists: register yours under another name")
        decoder.name = name
        DECODERS[name] = decoder
        return decoder

    return add


def find_decoder(name: str | None, system: System) -> type[Decoder]:
    """The decoder of that name, or with no name the one that suits the models."""
    if name is None:
        several = "ensemble_beam" if len(system.models) > 1 else "beam"
        name = "bidirectional_rerank" if len(system.teams()) + len(system.scorers) > 1 else several
    if name not in DECODERS:
        raise UserError(f"unknown decoder {name!r}: choose from {', '.join(sorted(DECODERS))}")
    return DECODERS[name]
