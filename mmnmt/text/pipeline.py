"""Text to ids and back: normalise, cut into words, truecase, split into subwords.

Spacing travels with the words, so that decoding is joining and needs no detokenizer.
"""

import json
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any

import regex

from mmnmt.text.characters import fold, is_blank, tidy, with_plain_spaces
from mmnmt.text.languages import has_spaces, language_code
from mmnmt.text.recase import recase
from mmnmt.text.subwords import EOS, PARTIAL_CHARACTERS, WORD_BREAK, Subwords
from mmnmt.text.truecase import KEEP_LOWER, SPECIAL_CAPITALS, Truecaser
from mmnmt.text.words import segmenter

# Cancels the next space. `(see` is `(`+GLUE and ` see`, so that `see` keeps its usual id.
GLUE = "\x08"

_ATTACHED_STOP = regex.compile(r"\p{L}(\p{Sentence_Terminal})$")


@dataclass(frozen=True)
class WordRules:
    """How one side's text becomes words."""

    language: str
    spaced: bool  # the script parts its words by spaces
    pretokenized: bool = False
    # A target must come back exactly. A source is better off when `my head` and `Ｍy head` are alike.
    reversible: bool = True
    nfkc: bool = False  # these two give up some of a target's characters
    plain_spaces: bool = False
    truecaser: Truecaser | None = None

    @classmethod
    def for_source(cls, language: str, pretokenized: bool = False) -> "WordRules":
        return cls(language_code(language), has_spaces(language), pretokenized, reversible=False)

    @classmethod
    def for_target(cls, language: str, pretokenized: bool = False, nfkc: bool = False) -> "WordRules":
        return cls(language_code(language), has_spaces(language), pretokenized, nfkc=nfkc, plain_spaces=nfkc)

    def normalize(self, text: str) -> str:
        if not self.reversible:
            return with_plain_spaces(fold(text))
        text = unicodedata.normalize("NFKC", text) if self.nfkc else text
        return with_plain_spaces(text) if self.plain_spaces else tidy(text)

    def split(self, text: str) -> list[str]:
        """Words that carry their spacing: a leading space, and the marks `GLUE` and `KEEP_LOWER`."""
        runs = [run for run in self.normalize(text).split(" ") if run]
        lowered, already_lower = self.truecaser.apply(runs) if self.truecaser else ({}, set())
        spaced = self.pretokenized or self.spaced
        words: list[str] = []
        for index, parts in enumerate(segmenter(self.language, self.pretokenized, self.spaced)(runs)):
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
        text = text.replace(KEEP_LOWER, "")
        return with_plain_spaces(text) if self.plain_spaces else tidy(text)

    def tokenized(self, text: str) -> str:
        """Truecased words parted by spaces, which is what the paper scores."""
        return with_plain_spaces(" ".join(self.split(text)))


@dataclass(frozen=True, eq=False)
class Side:
    """The whole pipeline of one language."""

    rules: WordRules
    subwords: Subwords

    def __len__(self) -> int:
        return len(self.subwords)

    @property
    def language(self) -> str:
        return language_code(self.rules.language)

    def encode(self, lines: Iterable[str]) -> list[list[int]]:
        lines = lines if self.rules.reversible else map(self._in_usual_case, lines)
        return self.subwords.encode([WORD_BREAK.join(self.rules.split(line)) for line in lines])

    def decode(self, ids: Iterable[int]) -> str:
        return self.rules.join(self.subwords.decode(ids))

    @cached_property
    def blank_ids(self) -> list[int]:
        """Pieces that print nothing."""
        pieces = (piece for piece in range(EOS + 1, len(self)) if piece not in PARTIAL_CHARACTERS)
        return [piece for piece in pieces if is_blank(self.subwords.decode([piece]))]

    def is_segmented_otherwise(self, line: str) -> bool:
        """Whether a line is raw text where the training text was tokens, or the other way round."""
        words = line.split()
        if not self.rules.pretokenized:
            return not self.rules.spaced and len(words) > max(3, len(line) / 4)
        if not self.rules.spaced and len(line) > 8 * len(words):
            return True
        stop = _ATTACHED_STOP.search(line)
        return stop is not None and f" {stop[1]}" in self.subwords.ids

    def _in_usual_case(self, line: str) -> str:
        if self._is_lower_cased:
            return line.lower()
        if self.rules.truecaser is None:
            return line
        return recase(
            fold(line), self.rules.truecaser, lambda word: len(self.subwords.encode([f" {word}"])[0])
        )

    @cached_property
    def _is_lower_cased(self) -> bool:
        """Whether the training text had small letters and no capitals."""
        return self.rules.spaced and "".join(self.subwords.pieces[PARTIAL_CHARACTERS.stop :]).islower()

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
        if "spaced" not in stored:
            _upgrade_version_1(stored)
        if casing := stored["truecaser"]:
            stored["truecaser"] = Truecaser(
                frozenset(casing["usually_lower"]), frozenset(casing["abbreviations"]), casing["language"]
            )
        return Side(WordRules(**stored), subwords)


def _upgrade_version_1(rules: dict[str, Any]) -> None:
    """Spell out what version 1 implied, so that words are cut and spelt as the model learnt them."""
    rules["spaced"] = rules["language"] not in ("ja", "zh", "yue", "th", "lo", "km", "my", "bo")
    rules["plain_spaces"] = rules["reversible"]
    rules["nfkc"] &= rules["reversible"]
    if casing := rules["truecaser"]:
        casing["language"] = language_code(rules["language"])
        never_lowered = tuple(SPECIAL_CAPITALS.get(casing["language"], ()))
        casing["usually_lower"] = [w for w in casing["usually_lower"] if not w.startswith(never_lowered)]


class TextPipeline:
    """Both sides of a language pair."""

    def __init__(self, source: Side, target: Side) -> None:
        self.source, self.target = source, target

    @property
    def languages(self) -> tuple[str, str]:
        return self.source.language, self.target.language

    @property
    def language_pair(self) -> str:
        return "-".join(self.languages)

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
