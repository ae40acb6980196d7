"""Ordinary case for a source sentence in capitals or Title Case, which a model has hardly seen."""

from collections.abc import Callable

import regex

from mmnmt.text.truecase import Truecaser

_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*")
_CLITIC = regex.compile(r"(?<=\p{L}['’]|\d)\p{L}{1,2}\b")  # DON'T, 2ND
_AFTER_HYPHEN = regex.compile(r"(?<=\w-)\p{Ll}+")  # titles may leave it in lower case: T-shirt
_MINOR_WORD_LENGTH = 4  # titles leave words such as `of` and `with` in lower case
_ENGLISH_MINOR_WORD = regex.compile("a|an|the|and|but|or|as|at|by|for|from|in|of|on|to|with|d|ll|m|re|s|t|ve")
_HONORIFIC = regex.compile(r"\b(Mr|Mrs|Ms|Miss|Dr)\b")


def recase(sentence: str, casing: Truecaser, count_subwords: Callable[[str], int]) -> str:
    """Any other sentence comes back as it is, with its names and acronyms."""
    words = _WORD.findall(sentence)
    in_capitals = len("".join(filter(str.isupper, words))) > 0.8 * len("".join(words))
    if not in_capitals and not _is_title(sentence, words, casing):
        return sentence

    def usual_form(match: regex.Match[str]) -> str:
        word, lower = match[0], casing.lower(match[0])
        if not (word.isupper() if in_capitals else word.istitle()):
            return word
        if sentence.endswith("THE ", 0, match.start()) and len(word) > 1 and count_subwords(word) == 1:
            return word  # THE US
        if lower in casing.usually_lower or _CLITIC.match(sentence, match.start()):
            return lower
        # A name or an acronym from the training text has the fewest subwords in its own case.
        return min(casing.capitalize(lower), lower, word, key=count_subwords)

    return _WORD.sub(usual_form, sentence)


def _is_title(sentence: str, words: list[str], casing: Truecaser) -> bool:
    """Whether most of the common words after the first are capitalised."""
    capitalized = sum(casing.lower(word) in casing.usually_lower for word in filter(str.istitle, words[1:]))
    if not capitalized:
        return False
    lower = [word for word in _WORD.findall(_AFTER_HYPHEN.sub("", sentence))[1:] if word.islower()]
    if any(len(word) > _MINOR_WORD_LENGTH for word in lower):
        return False
    if (
        casing.language == "en"
        and all(map(_ENGLISH_MINOR_WORD.fullmatch, lower))
        and not _HONORIFIC.search(sentence)
    ):
        return True
    return capitalized >= (max(3, len(lower) + 1) if lower else 2)
