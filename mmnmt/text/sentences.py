"""Cutting a line into sentences. A model that was trained on single ones would drop all but one."""

from itertools import accumulate, pairwise

import regex
import sentencex

from mmnmt.text.characters import fold, with_plain_spaces
from mmnmt.text.languages import language_code

LIST_NUMBER = regex.compile(r"\d{1,3}\.")

_MAY_HOLD_SEVERAL = regex.compile(r"[\p{Sentence_Terminal};…].*\p{L}")
_LETTER = regex.compile(r"\p{L}")
# sentencex cuts nothing between quotation marks, and would take these for some.
_APOSTROPHE_OR_INCHES = regex.compile(r"'(?=\p{L})|(?<=\p{L})'|(?<=\d)\"")
_MISSED_END = regex.compile(
    r"(?<=。)(?=\d)(?![^「『(]*[」』)])"  # before a digit
    r"|(?<=。」)(?=「)"
    r"|(?<=(?:^| )\p{L}\p{Ll}{2,}[.?!])(?=\p{Lu}\p{Ll}* )"  # a space that was not typed
)
# Matches at a cut that sentencex makes inside a sentence.
_FALSE_END = regex.compile(
    r"(?<=[」』\"”)] ?)(?:と|って|など|の|を|が|は|に)"  # a quotation and its particle
    r"|と[、\p{Han}]|って"
    r"|(?<=[^\p{Han}\p{Hiragana}\p{Katakana}][.?!])[^\W\p{Han}\p{Hiragana}\p{Katakana}]"  # O.K., or a URL
    r"|(?<=\bM\. )"  # Monsieur
    r"|(?<=\p{Thai}\. ?)"  # Thai has full stops only in abbreviations
)
_QUOTATION = regex.compile(r"([\"“„「『]|« ?)([^\"“”„「」『』«»]+?)([\"”“」』]| ?»)")


def source_sentences(line: str, language: str) -> list[str]:
    """A source may be respelt first, so that full-width marks and odd spaces end a sentence too."""
    return split_sentences(with_plain_spaces(fold(line)), language)


def split_sentences(line: str, language: str) -> list[str]:
    """A list's number stands alone. Each sentence of a quotation gets the quotation marks."""
    if not _MAY_HOLD_SEVERAL.search(line):
        return [line]
    sentences = []
    for start, end in pairwise([0, *_cuts(line, language), len(line)]):
        sentence = line[start:end].strip()
        if quoted := _QUOTATION.fullmatch(sentence):
            sentences += [quoted[1] + own + quoted[3] for own in split_sentences(quoted[2], language)]
        else:
            sentences.append(sentence)
    return sentences


def _cuts(line: str, language: str) -> list[int]:
    segments = sentencex.segment(language_code(language), _APOSTROPHE_OR_INCHES.sub("_", line))
    ends = accumulate(map(len, segments)) if sum(map(len, segments)) == len(line) else []
    places = {end for end in ends if not _FALSE_END.match(line, end)}
    cuts = [0]
    for place in sorted(places | {missed.start() for missed in _MISSED_END.finditer(line)}):
        before = line[cuts[-1] : place].strip()
        if (_LETTER.search(before) or LIST_NUMBER.fullmatch(before)) and _LETTER.search(line, place):
            cuts.append(place)
    return cuts[1:]
