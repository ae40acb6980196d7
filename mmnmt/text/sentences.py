"""Cutting a line into sentences. A model that was trained on single ones would drop all but one."""

import regex
import sentencex

from mmnmt.text.languages import language_code

_MAY_HOLD_SEVERAL = regex.compile(r"[\p{Sentence_Terminal};…].*\p{L}")
_LETTER = regex.compile(r"\p{L}")
# sentencex does not cut between an ideographic full stop and a digit.
_BEFORE_DIGIT = regex.compile(r"(?<=。)(?=\d)(?![^「『(]*[」』)])")
# Matches at a cut that sentencex makes inside a sentence.
_FALSE_END = regex.compile(
    r"(?<=[」』\"”)] ?)(?:と|って|など|の|を|が|は|に)"  # a quotation and its particle
    r"|と[、\p{Han}]|って"
    r"|(?<=[^\p{Han}\p{Hiragana}\p{Katakana}][.?!])[^\W\p{Han}\p{Hiragana}\p{Katakana}]"  # O.K., or a URL
    r"|(?<=\bM\. )"  # Monsieur
    r"|(?<=\p{Thai}\. ?)"  # Thai has full stops only in abbreviations
)


def split_sentences(line: str, language: str) -> list[str]:
    if not _MAY_HOLD_SEVERAL.search(line):
        return [line]
    sentences, end = [""], 0
    for segment in sentencex.segment(language_code(language), line):
        for part in _BEFORE_DIGIT.split(segment):
            start = line.index(part, end)
            # A list's number or a stray quotation mark is no sentence.
            if _LETTER.search(sentences[-1]) and _LETTER.search(line, start):
                sentences += [] if _FALSE_END.match(line, start) else [""]
            sentences[-1] += line[end : start + len(part)]
            end = start + len(part)
    sentences[-1] += line[end:]
    return [sentence.strip() for sentence in sentences]
