"""Sequence-level distillation (Kim and Rush, 2016): one model trains on the best system's translations."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from mmnmt.data.corpus import read_pipeline
from mmnmt.errors import MAX_LINE_CHARACTERS
from mmnmt.experiment.gpus import Task, spread_over_gpus
from mmnmt.experiment.settings import Student
from mmnmt.experiment.store import fingerprint, write_json
from mmnmt.experiment.systems import Combination
from mmnmt.log import log
from mmnmt.text.lines import chunks
from mmnmt.text.pairs import Pair

_PART = 10_000  # pairs; a killed run loses one part at most


def distilled_corpus(
    student: Student, subwords_from: Path, teacher: Combination, set_up_worker: Task
) -> Path:
    """The student's prepared corpus. Its folder is the teacher's own, so another teacher starts afresh."""
    texts, folder = teacher.texts, teacher.out / "distilled" / teacher.folder.name

    def parts() -> Iterator[tuple[int, list[Pair], Path]]:
        """Each one's first line, its pairs, and the file for its translations."""
        for number, part in enumerate(chunks(texts.training_pairs(), _PART)):
            inputs = fingerprint([source for source, _ in part], teacher.settings.corpus.max_length)
            yield number * _PART + 1, part, folder / f"translations-{inputs}.json"

    def pairs() -> Iterator[Pair]:
        tasks = (
            partial(_translate, teacher, line, part, path)
            for line, part, path in parts()
            if not path.exists()
        )
        spread_over_gpus(tasks, set_up_worker)
        for _, part, path in parts():
            for (source, reference), found in zip(part, json.loads(path.read_bytes()), strict=True):
                for target in found[: student.translations] + [reference] * student.references:
                    yield source, target

    name = subwords_from.relative_to(texts.corpus.parent).as_posix()
    corpus = folder / f"corpus-{fingerprint(name, student.translations, student.references)}"
    return texts.prepare_pairs(pairs(), corpus, text=read_pipeline(subwords_from))


def _translate(teacher: Combination, first_line: int, pairs: list[Pair], path: Path) -> None:
    log.info(f"the teacher translates the training source, from line {first_line:,}")
    lines = [source if len(source) <= MAX_LINE_CHARACTERS else "" for source, _ in pairs]
    kept = [
        line if len(ids) <= teacher.settings.corpus.max_length else ""  # prepare would drop the pair anyway
        for line, ids in zip(lines, read_pipeline(teacher.texts.corpus).source.encode(lines), strict=True)
    ]
    lists = teacher.load(teacher.measure()).n_best(kept, teacher.settings.beam_size)
    write_json(path, [[entry.text for entry in entries] for entries in lists])
