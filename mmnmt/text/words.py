"""Word segmentation. A segmenter only cuts the runs between spaces, so joining restores the text."""

import re
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

# The runs of one line in; the words of each run out.
Segmenter = Callable[[Sequence[str]], list[Sequence[str]]]


def segmenter(language: str, pretokenized: bool, spaced: bool) -> Segmenter:
    if pretokenized:
        return lambda runs: [(run,) for run in runs]
    if spaced:
        return lambda runs: _moses_line(language, runs)
    if language == "ja":
        return lambda runs: [_mecab_words(run) for run in runs]
    return lambda runs: [
        re.findall(r"[、。，！？：；「」（）]|[^、。，！？：；「」（）]+", run) for run in runs
    ]


def _if_lossless(run: str, words: Sequence[str]) -> Sequence[str]:
    return words if "".join(words) == run else (run,)


@cache
def _mecab() -> Any:
    import ipadic
    import MeCab

    return MeCab.Tagger(f"{ipadic.MECAB_ARGS} -Owakati")


def _mecab_words(run: str) -> Sequence[str]:
    return _if_lossless(run, _mecab().parse(run).rstrip(" \n").split(" "))


@cache
def moses(language: str) -> Any:
    from sacremoses import MosesTokenizer

    return MosesTokenizer(language)


def _moses_line(language: str, runs: Sequence[str]) -> list[Sequence[str]]:
    """Moses looks only one character past a run, so each run is tokenized once and remembered."""
    return [
        (run,)
        if run.isascii() and run.isalnum()
        else _moses_words(language, run, index > 0, _stand_in(after))
        for index, (run, after) in enumerate(zip(runs, [*runs[1:], ""], strict=False))
    ]


def _stand_in(run: str) -> str:
    """A one-character word that Moses treats as it would the beginning of `run`."""
    return "" if not run else "x" if run[0].islower() else "1" if run[0].isdigit() else "X"


@lru_cache(maxsize=1 << 16)
def _moses_words(language: str, run: str, preceded: bool, following: str) -> Sequence[str]:
    if len(parts := re.findall(r"\s|\S+", run)) > 1:  # Moses would drop a no-break space
        return [word for part in parts for word in _moses_words(language, part, preceded, following)]
    words = moses(language).tokenize(f"{'x' * preceded} {run} {following}", escape=False)
    return _if_lossless(run, words[preceded : len(words) - len(following)])
