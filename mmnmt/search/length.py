"""How length enters a score, and how long a translation may be."""

from dataclasses import dataclass
from typing import TypeVar

from torch import Tensor

from mmnmt.errors import UserError, require_range

Score = TypeVar("Score", float, Tensor)


@dataclass(frozen=True)
class LengthScore:
    """log-likelihood + word_penalty * T, or log-likelihood / T ** exponent."""

    word_penalty: float = 0.0
    exponent: float = 0.0

    def __post_init__(self) -> None:
        require_range("word_penalty", self.word_penalty, 0, 100)
        require_range("length_normalization", self.exponent, 0, 5)
        if self.word_penalty and self.exponent:
            raise UserError("word_penalty and length_normalization are alternatives: give only one")

    def __call__(self, log_likelihood: Score, length: int) -> Score:
        return log_likelihood / length**self.exponent + self.word_penalty * length


@dataclass(frozen=True)
class LengthLimits:
    """In subwords, without EOS."""

    minimum: int = 1
    maximum: int | None = None

    def longest(self, source_length: int) -> int:
        """The default follows the sentence's own source, never its batch."""
        return self.maximum or max(3 * source_length + 10, self.minimum)
