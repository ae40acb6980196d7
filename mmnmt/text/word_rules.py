"""Text to words and back. Spacing and case travel with the words, so decoding needs no detokenizer."""

import unicodedata
from dataclasses import dataclass
from itertools import accumulate

from mmnmt.text.characters import fold, tidy, with_plain_spaces
from mmnmt.text.languages import has_spaces, language_code
from mmnmt.text.truecase import KEEP_LOWER, Truecaser
from mmnmt.text.words import segmenter

# Cancels the next space. `(see` is `(`+GLUE and ` see`, so that `see` keeps its usual id.
GLUE = "\x08"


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
        runs = list(filter(None, self.normalize(text).split(" ")))
        if self.pretokenized and not self.truecaser:
            return [" " + run for run in runs]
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
