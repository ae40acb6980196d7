"""Moses-style truecasing: a sentence's first word takes the case that it has inside sentences."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

# Stands before a sentence that really begins in lower case, as in `"Why?" he asked.`
KEEP_LOWER = "\x0f"

# Beginnings of words whose capitals are not Unicode's default.
_DOTTED = {"i": "İ", "ı": "I"}
SPECIAL_CAPITALS = {"tr": _DOTTED, "az": _DOTTED, "nl": {"ij": "IJ"}}

_WORD = re.compile(r"\w+")
_SENTENCE_END = re.compile(r"(.*)([.!?])[\"'”’»)\]]*")


@dataclass(frozen=True)
class Truecaser:
    """Works on the runs between spaces, where `restore` can find the same sentence starts as `apply`."""

    usually_lower: frozenset[str]
    abbreviations: frozenset[str]
    language: str

    @classmethod
    def learn(cls, lines: Iterable[str], abbreviations: Iterable[str], language: str) -> "Truecaser | None":
        """`None` where sentences do not begin with capitals: lower-cased text, or a script without case."""
        blank = cls(frozenset(), frozenset(word.lower() for word in abbreviations), language)
        inside: Counter[str] = Counter()
        capitals = starts = 0
        for line in lines:
            runs = line.split(" ")
            for index, word in list(blank._sentence_starts(runs)):
                starts += 1
                capitals += word[0][0].isupper()
                runs[index] = ""
            inside.update(runs)
        if capitals * 2 <= starts:
            return None
        counts: Counter[str] = Counter()
        for run, count in inside.items():
            if first := _WORD.search(run):
                counts[first[0]] += count
        lower = (word for word in counts if word.islower() and counts[word] >= counts[blank.capitalize(word)])
        return cls(frozenset(lower), blank.abbreviations, language)

    def apply(self, runs: Sequence[str]) -> tuple[dict[int, str], set[int]]:
        """The runs to replace, each by one of equal length, and those that `restore` must leave alone."""
        lowered, already_lower = {}, set()
        for index, word in self._sentence_starts(runs):
            lower = self.lower(word[0])
            if word[0].islower():
                already_lower.add(index)
            elif (
                lower in self.usually_lower
                and self.capitalize(lower) == word[0]
                and len(lower) == len(word[0])
            ):
                lowered[index] = _replace(word, lower)
        return lowered, already_lower

    def restore(self, text: str) -> str:
        # Most translations are one sentence, whose first word is all that needs a look.
        if KEEP_LOWER not in text and not _has_stop(text.rpartition(" ")[0]):
            first = _WORD.search(text)
            return _replace(first, self.capitalize(first[0])) if first and first[0].islower() else text
        runs = text.split(" ")
        for index, word in list(self._sentence_starts(runs)):
            if word[0].islower() and not (index and runs[index - 1].endswith(KEEP_LOWER)):
                runs[index] = _replace(word, self.capitalize(word[0]))
        return " ".join(runs)

    def capitalize(self, word: str) -> str:
        for small, capital in SPECIAL_CAPITALS.get(self.language, {}).items():
            if word.startswith(small):
                return capital + word.removeprefix(small)
        capital = word[0].upper()
        return capital + word[1:] if len(capital) == 1 else word

    def lower(self, word: str) -> str:
        for small, capital in SPECIAL_CAPITALS.get(self.language, {}).items():
            word = word.replace(capital, small)
        return word.lower()

    def _sentence_starts(self, runs: Sequence[str]) -> Iterator[tuple[int, re.Match[str]]]:
        expected = True
        for index, run in enumerate(runs):
            if expected and (word := _WORD.search(run)):
                yield index, word
                expected = False
            if _has_stop(run) and (end := _SENTENCE_END.fullmatch(run.rstrip(KEEP_LOWER))):
                stem = end[1].lstrip("\"'“‘([").lower()
                expected |= end[2] != "." or not ("." in stem or stem in self.abbreviations)


def _has_stop(text: str) -> bool:
    return "." in text or "!" in text or "?" in text


def _replace(word: re.Match[str], replacement: str) -> str:
    return word.string[: word.start()] + replacement + word.string[word.end() :]
