"""Sequence-level distillation (Kim and Rush, 2016): one model trains on the best system's translations."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

from mmnmt.data.corpus import read_pipeline
from mmnmt.errors import MAX_LINE_CHARACTERS
from mmnmt.experiment.settings import Student
from mmnmt.experiment.store import fingerprint, remembered
from mmnmt.experiment.systems import Combination
from mmnmt.log import log
from mmnmt.text.lines import chunks
from mmnmt.text.pairs import Pair

_PART = 10_000  # pairs; a killed run loses one part at most


def distilled_corpus(student: Student, teacher: Combination, measured: dict[str, Any]) -> Path:
    """The student's prepared corpus. Its folder is the teacher's own, so another teacher starts afresh."""
    texts, beam_size, max_length = (
        teacher.texts,
        teacher.settings.beam_size,
        teacher.settings.corpus.max_length,
    )
    folder = teacher.out / "distilled" / Path(measured["system_file"]).parent.name
    text, translator = read_pipeline(texts.corpus), cache(lambda: teacher.load(measured))

    def translate(number: int, sources: list[str]) -> list[list[str]]:
        log.info(f"the teacher translates the training source, from line {number * _PART + 1:,}")
        lines = [source if len(source) <= MAX_LINE_CHARACTERS else "" for source in sources]
        kept = [
            line if len(ids) <= max_length else ""  # prepare would drop the pair anyway
            for line, ids in zip(lines, text.source.encode(lines), strict=True)
        ]
        return [[entry.text for entry in entries] for entries in translator().n_best(kept, beam_size)]

    def pairs() -> Iterator[Pair]:
        for number, part in enumerate(chunks(texts.training_pairs(), _PART)):
            sources = [source for source, _ in part]
            path = folder / f"translations-{fingerprint(sources, max_length)}.json"
            translations = remembered(path, partial(translate, number, sources))
            for (source, reference), found in zip(part, translations, strict=True):
                for target in found[: student.translations] + [reference] * student.references:
                    yield source, target

    corpus = folder / f"corpus-{fingerprint(texts.corpus.name, student.translations, student.references)}"
    return texts.prepare_pairs(pairs(), corpus, text=text)
