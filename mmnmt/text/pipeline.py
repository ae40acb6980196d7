"""Text to ids and back: normalise, cut into words, truecase, split into subwords.

Spacing travels with the words, so that decoding is joining and needs no detokenizer.
"""

import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from itertools import accumulate

from mmnmt.text.languages import WITHOUT_SPACES
from mmnmt.text.subwords import EOS, WORD_BREAK, Subwords
from mmnmt.text.truecase import KEEP_LOWER, Truecaser
from mmnmt.text.words import segmenter

# Cancels the next space. `(see` is `(`+GLUE and ` see`, so that `see` keeps its usual id.
GLUE = "\x08"

# Control characters count as spaces, which frees them to be marks. U+3000 is a character of its own.
_SPACES = re.compile(r"(?:[^\S\u3000]|[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufeff])+")


def tidy(text: str) -> str:
    """One space for each run of spaces, tabs, line breaks and control characters; none at the ends."""
    if text.isprintable() and "  " not in text:
        return text.strip()
    return _SPACES.sub(" ", text).strip()


@dataclass(frozen=True)
class WordRules:
    """How one side's text becomes words."""

    language: str
    pretokenized: bool = False
    nfkc: bool = True
    # A target must come back exactly. A source is better off when `my head` and `My head` are alike.
    reversible: bool = True
    truecaser: Truecaser | None = None

    def normalize(self, text: str) -> str:
        return tidy(unicodedata.normalize("NFKC", text) if self.nfkc else text)

    def split(self, text: str) -> list[str]:
        """Words that carry their spacing: a leading space, and the marks `GLUE` and `KEEP_LOWER`."""
        runs = [run for run in self.normalize(text).split(" ") if run]
        lowered, already_lower = self.truecaser.apply(runs) if self.truecaser else ({}, set())
        spaced = self.pretokenized or self.language not in WITHOUT_SPACES
        words: list[str] = []
        for index, parts in enumerate(segmenter(self.language, self.pretokenized)(runs)):
            if index in lowered:
                ends = accumulate(map(len, parts))
                parts = [lowered[index][end - len(part) : end] for part, end in zip(parts, ends, strict=True)]
            if index in already_lower and self.reversible:
                words.append(KEEP_LOWER)
            words.append(" " + parts[0] if spaced or index else parts[0])
            for part in parts[1:]:
                if spaced and part[0].isalnum() and not words[-1][-1].isalnum():
                    words[-1] += GLUE
                    part = " " + part
                words.append(part)
        return words

    def join(self, marked: str) -> str:
        """Natural text from words run together."""
        text = marked.replace(GLUE + " ", "").replace(GLUE, "")
        if self.truecaser:
            text = self.truecaser.restore(text)
        return tidy(text.replace(KEEP_LOWER, ""))

    def tokenized(self, text: str) -> str:
        """Truecased words parted by spaces, which is what the paper scores."""
        return tidy(" ".join(self.split(text)))


@dataclass(frozen=True, eq=False)
class Side:
    """The whole pipeline of one language."""

    rules: WordRules
    subwords: Subwords

    def __len__(self) -> int:
        return len(self.subwords)

    def encode(self, lines: Iterable[str]) -> list[list[int]]:
        return self.subwords.encode([WORD_BREAK.join(self.rules.split(line)) for line in lines])

    def decode(self, ids: Iterable[int]) -> str:
        return self.rules.join(self.subwords.decode(ids))

    @cached_property
    def blank_ids(self) -> list[int]:
        """Pieces that print nothing."""
        return [piece for piece in range(EOS + 1, len(self)) if not tidy(self.subwords.decode([piece]))]

    @cached_property
    def json(self) -> str:
        """The stored form. Two sides give the same ids if and only if this is equal."""
        stored = {**asdict(self.rules), "pieces": self.subwords.pieces, "merges": self.subwords.merges}
        return json.dumps(stored, default=sorted, ensure_ascii=False)

    @staticmethod
    @lru_cache(maxsize=8)  # the members of a system mostly share their pipeline
    def from_json(text: str) -> "Side":
        stored = json.loads(text)
        subwords = Subwords(stored.pop("pieces"), stored.pop("merges"))
        if casing := stored["truecaser"]:
            stored["truecaser"] = Truecaser(**{name: frozenset(words) for name, words in casing.items()})
        return Side(WordRules(**stored), subwords)


class TextPipeline:
    """Both sides of a language pair."""

    def __init__(self, source: Side, target: Side) -> None:
        self.source, self.target = source, target

    @property
    def language_pair(self) -> str:
        return f"{self.source.rules.language}-{self.target.rules.language}"

    @property
    def pretokenized(self) -> bool:
        return self.source.rules.pretokenized

    @property
    def sizes(self) -> tuple[int, int, bool]:
        """What a network is built for: each side's types, and whether the vocabulary is joint."""
        return len(self.source), len(self.target), self.source.subwords.pieces == self.target.subwords.pieces

    def to_plain(self) -> list[str]:
        return [self.source.json, self.target.json]

    @classmethod
    def from_plain(cls, sides: Sequence[str]) -> "TextPipeline":
        return cls(*map(Side.from_json, sides))
