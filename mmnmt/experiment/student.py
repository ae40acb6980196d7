"""Sequence-level distillation (Kim and Rush, 2016): one model trains on the best system's translations."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from mmnmt.data.corpus import Corpus, is_corpus
from mmnmt.data.prepare import prepare
from mmnmt.errors import MAX_LINE_CHARACTERS
from mmnmt.experiment.settings import Settings, Student
from mmnmt.experiment.store import fingerprint, remembered, write_text
from mmnmt.experiment.text_files import Texts
from mmnmt.files import write_whole
from mmnmt.log import log
from mmnmt.text.lines import chunks

if TYPE_CHECKING:
    from mmnmt.translator import Translator

_PART = 10_000  # pairs; a killed run loses one part at most


def distilled_corpus(
    settings: Settings, student: Student, texts: Texts, teacher: Callable[[], "Translator"], folder: Path
) -> Path:
    """The student's prepared corpus. `folder` is the teacher's own, so another teacher starts afresh."""
    corpus = folder / f"corpus-{fingerprint(texts.corpus.name, student.translations, student.references)}"
    with FileLock(folder / ".lock"):
        if not is_corpus(corpus):
            train, dev = (
                [folder / f"{split}.source", folder / f"{split}.target"] for split in ("train", "dev")
            )
            with write_whole(train[0]) as sources, write_whole(train[1]) as targets:
                for source, target in _pairs(settings, student, texts, teacher, folder):
                    sources.write(f"{source}\n".encode())
                    targets.write(f"{target}\n".encode())
            for path, lines in zip(dev, (texts.dev.sources, texts.dev.references), strict=True):
                write_text(path, "".join(line + "\n" for line in lines))
            languages = settings.corpus.source_lang, settings.corpus.target_lang
            text = Corpus(texts.corpus).text
            prepare(*languages, train, dev, corpus, max_length=settings.corpus.max_length, text=text)
    return corpus


def _pairs(
    settings: Settings, student: Student, texts: Texts, teacher: Callable[[], "Translator"], folder: Path
) -> Iterator[tuple[str, str]]:
    source_side = Corpus(texts.corpus).text.source

    def translate(number: int, sources: list[str]) -> list[list[str]]:
        log.info(f"the teacher translates the training source, from line {number * _PART + 1:,}")
        lines = [source if len(source) <= MAX_LINE_CHARACTERS else "" for source in sources]
        kept = [
            line if len(ids) <= settings.corpus.max_length else ""  # prepare would drop the pair anyway
            for line, ids in zip(lines, source_side.encode(lines), strict=True)
        ]
        return [[entry.text for entry in entries] for entries in teacher().n_best(kept, settings.beam_size)]

    given = settings.corpus.read(texts.train, keep_long=True)
    for number, pairs in enumerate(chunks(given, _PART)):
        sources = [source for source, _ in pairs]
        path = folder / f"translations-{fingerprint(sources, settings.corpus.max_length)}.json"
        for (source, reference), found in zip(
            pairs, remembered(path, partial(translate, number, sources)), strict=True
        ):
            for target in found[: student.translations] + [reference] * student.references:
                yield source, target
