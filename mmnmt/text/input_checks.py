"""What a program or a user may give by mistake in place of lines to translate."""

from collections.abc import Iterable, Mapping, Sequence

import regex

from mmnmt.errors import UserError
from mmnmt.text.characters import is_blank
from mmnmt.text.languages import has_spaces, is_foreign
from mmnmt.text.lines import check_aligned
from mmnmt.text.tokenizer import Tokenizer

_ATTACHED_STOP = regex.compile(r"\p{L}(\p{Sentence_Terminal})$")


def as_lines(lines: Iterable[str], what: str) -> list[str]:
    # A table or a dict would give its keys, and a string its letters.
    if (
        isinstance(lines, str | bytes | Mapping)
        or not isinstance(lines, Iterable)
        or getattr(lines, "ndim", 1) != 1
    ):
        raise UserError(
            f"{what} must be a list of lines, got {type(lines).__name__}: give a list or one column"
        )
    lines = list(lines)
    for number, line in enumerate(lines, 1):
        if not isinstance(line, str):
            raise UserError(f"{what}, line {number}: expected a string, got {line!r:.40}")
    return lines


def as_pairs(sources: Iterable[str], others: Iterable[str], what: str) -> list[tuple[str, str]]:
    sources, others = as_lines(sources, "the source"), as_lines(others, what)
    check_aligned(["the source", what], [len(sources), len(others)])
    return list(zip(sources, others, strict=True))


def unlike_training_text(lines: Sequence[str], source: Tokenizer) -> str | None:
    """The form of the training text, if most lines have another."""
    lines = [line for line in lines if not is_blank(line)]
    if 2 * sum("\t" in line.strip() for line in lines) > len(lines):
        return "one column, without tabs"
    if 2 * sum(_is_segmented_otherwise(line, source) for line in lines) > len(lines):
        return "tokens parted by spaces" if source.pretokenized else "raw text, not tokens"
    # By the vocabulary too, since a language's code does not always tell its script.
    is_unknown = (
        lines[1:]
        and is_foreign(lines, source.language)
        and not is_foreign((own for own in source.pieces[:5000] if own[0] != "<"), source.language)
    )
    return f"in {source.language}" if is_unknown else None


def _is_segmented_otherwise(line: str, source: Tokenizer) -> bool:
    words, spaced = len(line.split()), has_spaces(source.language)
    if not source.pretokenized:
        return not spaced and words > max(3, len(line) / 4)
    if not spaced and len(line) > 8 * words:
        return True
    # The line's full stop is attached, and the vocabulary has it as a token of its own.
    return (stop := _ATTACHED_STOP.search(line)) is not None and len(source.encode([stop[1]])[0]) == 1
