"""What the rest of mmnmt needs from a tokenizer. Nothing outside it knows which id means what."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol


class SpecialIds(NamedTuple):
    pad: int
    start: tuple[int, ...]  # what a decoder reads before it writes, such as BOS and a language tag
    end: int  # EOS
    unwritten: tuple[int, ...]  # all that search must never write, the padding among them
    unknown: int | None = None  # stands for text that has no spelling


class Tokenizer(Protocol):
    """Text to ids and back, for one language."""

    @property
    def special(self) -> SpecialIds: ...

    @property
    def pieces(self) -> Sequence[str]:
        """The vocabulary, by id."""

    @property
    def language(self) -> str: ...

    @property
    def pretokenized(self) -> bool:
        """Whether its text is tokens parted by spaces, and not text as people write it."""

    @property
    def fingerprint(self) -> str:
        """Equal for two tokenizers only if they give the same ids."""

    @property
    def blank_ids(self) -> Sequence[int]:
        """Ordinary tokens that print nothing."""

    def __len__(self) -> int: ...

    def encode(self, lines: Iterable[str]) -> list[list[int]]:
        """A target's ids hold neither the start tokens nor EOS."""

    def decode(self, ids: Iterable[int]) -> str:
        """One line of valid text."""

    def to_json(self) -> str:
        """The stored form."""


def unspellable(lines: Iterable[str], tokenizer: Tokenizer) -> list[str]:
    """The first few characters in the lines for which the tokenizer has no id."""
    characters = list(dict.fromkeys("".join(lines)))
    encoded = zip(characters, tokenizer.encode(characters), strict=True)
    return [character for character, ids in encoded if tokenizer.special.unknown in ids][:20]
