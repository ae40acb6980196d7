"""An experiment's text: found, downloaded or generated, and then prepared."""

import gzip
import urllib.request
from collections.abc import Iterable, Iterator
from http.client import HTTPException
from pathlib import Path
from shutil import copyfileobj
from typing import Any

from filelock import FileLock

from mmnmt.data.corpus import SIDES, is_corpus, read_pipeline, read_summary
from mmnmt.data.overlap import Overlap
from mmnmt.data.prepare import prepare
from mmnmt.demo.corpus import write_corpus
from mmnmt.errors import MAX_LINE_SUBWORDS, UserError
from mmnmt.evaluation.scores import Evaluator
from mmnmt.experiment.settings import CorpusSettings, Download
from mmnmt.experiment.store import fingerprint, remembered, sha256
from mmnmt.files import write_whole
from mmnmt.log import log
from mmnmt.text.pairs import Corpora, Pair, corpus_files

_SUBWORD_OPTIONS = "pretokenized", "vocab_size", "joint_vocab", "max_length"
_PREPARE_OPTIONS = "source_lang", "target_lang", "encoding", "columns", *_SUBWORD_OPTIONS


class Split:
    def __init__(self, paths: Corpora, settings: CorpusSettings) -> None:
        self._settings, self.pairs = settings, list(settings.read(paths))
        if not any(source.strip() and reference.strip() for source, reference in self.pairs):
            raise UserError(f"{corpus_files(paths)[0]} holds no sentence pair")
        self.sources, self.references = zip(*self.pairs, strict=True)
        self.fingerprint = fingerprint(self.sources, self.references)

    def evaluator(self) -> Evaluator:
        return Evaluator([self.references], self._settings.target_lang, self._settings.pretokenized)


class Texts:
    """`corpus` is the prepared one, and `data` tells the report what became of the text."""

    def __init__(self, settings: CorpusSettings, beside_config: Path, out: Path) -> None:
        self._settings = settings
        folder = out / "text" if settings.synthetic else Path(settings.folder or beside_config)
        checksums = {}

        def locate(name: str) -> Path:
            download, path = settings.downloads.get(name), folder / name
            if download and not settings.folder:
                path = _fetch(download, out / "downloads" / fingerprint(download.sha256) / path.name)
            checksums[path] = sha256(path)
            if download and checksums[path] != download.sha256.lower():
                if not settings.folder:
                    path.unlink()  # so that a rerun fetches it again
                raise UserError(f"{path} is not the file that the config names: its SHA-256 sum differs")
            return path

        with FileLock(out / ".corpus.lock"):  # the tasks of a cluster's array all start here
            if settings.synthetic:
                write_corpus(folder)
            self._train, dev, test = (
                [locate(name) if isinstance(name, str) else list(map(locate, name)) for name in names]
                for names in (settings.train, settings.dev, settings.test)
            )
            sums = [[checksums[path] for path in corpus_files(paths)] for paths in (self._train, dev, test)]
            self.dev, self.test = Split(dev, settings), Split(test, settings)
            options = {name: v for name in _PREPARE_OPTIONS if (v := getattr(settings, name)) is not None}
            self.corpus = out / "corpora" / fingerprint(sums[:2], options)
            if not is_corpus(self.corpus):
                prepare(train=self._train, dev=dev, out=self.corpus, **options)
            self.data = remembered(Path(f"{self.corpus}-{fingerprint(sums[2])}.json"), self._describe)
        log.info(self.data["pairs"])
        for warning in self.data["warnings"]:
            log.warning(warning)

    def training_pairs(self) -> Iterator[Pair]:
        yield from self._settings.read(self._train, keep_long=True)

    def swapped_corpus(self) -> Path:
        """For target-to-source models. It has subwords of its own, since the two sides' text rules differ."""
        return self.prepare_pairs(self.training_pairs(), Path(f"{self.corpus}-swapped/corpus"), swap=True)

    def corpus_for(self, checkpoint: Path) -> Path:
        """In that model's subwords. Models with one tokenizer get one corpus."""
        from mmnmt.checkpoint import read_text_pipeline

        text = read_text_pipeline(checkpoint)
        corpus = Path(f"{self.corpus}-{fingerprint(text.fingerprint)}/corpus")
        return self.prepare_pairs(self.training_pairs(), corpus, text=text)

    def prepare_pairs(self, pairs: Iterable[Pair], corpus: Path, swap: bool = False, **more: Any) -> Path:
        """Another corpus with the same dev set and options. `pairs` is read only if it is not yet there."""
        train = [corpus.with_name(f"train.{side}") for side in SIDES]
        dev = [self.corpus / f"dev.{side}.txt" for side in SIDES]
        options = {name: getattr(self._settings, name) for name in _SUBWORD_OPTIONS} | more
        with FileLock(corpus.with_name(".lock")):
            if not is_corpus(corpus):
                with write_whole(train[0]) as sources, write_whole(train[1]) as targets:
                    for source, target in pairs:
                        sources.write(f"{source}\n".encode())
                        targets.write(f"{target}\n".encode())
                step = -1 if swap else 1
                source_lang, target_lang = self._settings.languages[::step]
                prepare(source_lang, target_lang, train[::step], dev[::step], corpus, **options)
        return corpus

    def _describe(self) -> dict[str, Any]:
        """What a reader must know before trusting the scores."""
        summary, warnings = read_summary(self.corpus), []
        blank, long = summary.pairs_dropped["blank side"], summary.pairs_dropped["too long"]
        given = summary.pairs_kept + blank + long
        pairs = (
            f"Training uses {summary.pairs_kept:,} of {given:,} pairs. {long:,} were dropped for having over "
            f"{self._settings.max_length} subwords (max_length), and {blank:,} for a blank side."
        )
        if blank + long > given / 100:
            warnings.append(f"{(blank + long) / given:.0%} of the training pairs were dropped.")
        for line, ids in enumerate(read_pipeline(self.corpus).source.encode(self.test.sources), 1):
            if len(ids) > MAX_LINE_SUBWORDS:  # found now, and not after the training
                raise UserError(
                    f"test line {line} is over the limit of {MAX_LINE_SUBWORDS:,} subwords: split it"
                )
        splits = {"dev": self.dev.pairs, "test": self.test.pairs}
        overlaps = {name: Overlap(held_out) for name, held_out in splits.items()}
        for pair in self.training_pairs():
            for overlap in overlaps.values():
                overlap.add_training_pair(pair)
        warnings += [
            f"{overlap.sources:,} of the {len(splits[name]):,} {name} sources also occur in training, "
            f"{overlap.pairs:,} with the same translation, which flatters the {name} scores."
            for name, overlap in overlaps.items()
            if overlap.sources
        ]
        return {"pairs": pairs, "warnings": warnings}


def _fetch(download: Download, path: Path) -> Path:
    url = download.url
    if path.exists():
        return path
    if not url.startswith(("https://", "http://")):
        raise UserError(f"{url} is no http or https address: name local files with --corpus.folder")
    log.info(f"downloading {url}")
    try:
        with urllib.request.urlopen(url, timeout=60) as response, write_whole(path) as stream:
            copyfileobj(gzip.GzipFile(fileobj=response) if download.unpack else response, stream)
    except (OSError, EOFError, HTTPException) as error:
        raise UserError(
            f"cannot download {url} ({error}): fetch it yourself, and give --corpus.folder"
        ) from None
    return path
