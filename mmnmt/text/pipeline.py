"""The two tokenizers of a language pair."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from mmnmt.text.bpe_tokenizer import BpeTokenizer
from mmnmt.text.pretrained_tokenizer import PretrainedTokenizer
from mmnmt.text.tokenizer import Tokenizer


class TextPipeline(NamedTuple):
    source: Tokenizer
    target: Tokenizer

    @property
    def languages(self) -> tuple[str, str]:
        return self.source.language, self.target.language

    @property
    def language_pair(self) -> str:
        return "-".join(self.languages)

    @property
    def pretokenized(self) -> bool:
        return self.source.pretokenized

    @property
    def sizes(self) -> tuple[int, int, bool]:
        """What a network is built for: each side's types, and whether the vocabulary is joint."""
        return len(self.source), len(self.target), self.source.pieces == self.target.pieces

    @property
    def fingerprint(self) -> str:
        return self.source.fingerprint + self.target.fingerprint

    def to_plain(self) -> list[str]:
        return [self.source.to_json(), self.target.to_json()]

    @classmethod
    def from_plain(cls, sides: Sequence[str]) -> "TextPipeline":
        return cls(*map(tokenizer_from_json, sides))


@lru_cache(maxsize=8)  # the members of a system mostly share their pipeline
def tokenizer_from_json(text: str) -> Tokenizer:
    stored = json.loads(text)
    return (PretrainedTokenizer if "library" in stored else BpeTokenizer).from_plain(stored)
