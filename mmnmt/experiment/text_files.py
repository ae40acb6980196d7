"""An experiment's text: found, downloaded or generated, and then prepared."""

import hashlib
import urllib.request
from dataclasses import dataclass
from http.client import HTTPException
from inspect import signature
from pathlib import Path
from typing import Any

from filelock import FileLock

from mmnmt.data.corpus import is_corpus, read_pipeline, read_summary
from mmnmt.data.overlap import Overlap
from mmnmt.data.prepare import prepare
from mmnmt.demo.corpus import write_corpus
from mmnmt.errors import MAX_LINE_SUBWORDS, UserError
from mmnmt.experiment.settings import CorpusSettings, Download
from mmnmt.experiment.store import fingerprint, remembered, sha256
from mmnmt.files import write_whole
from mmnmt.log import log
from mmnmt.text.pairs import Corpora, corpus_files

_PREPARE_OPTIONS = signature(prepare).parameters.keys() - {"train", "dev"}


@dataclass(frozen=True)
class Split:
    sources: list[str]
    references: list[str]

    @classmethod
    def read(cls, paths: Corpora, settings: CorpusSettings) -> "Split":
        pairs = list(settings.read(paths))
        if not any(source.strip() and reference.strip() for source, reference in pairs):
            raise UserError(f"{corpus_files(paths)[0]} holds no sentence pair")
        return cls([source for source, _ in pairs], [reference for _, reference in pairs])

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.sources, self.references)


@dataclass(frozen=True)
class Texts:
    corpus: Path  # prepared
    train: Corpora
    dev: Split
    test: Split
    data: dict[str, Any]  # what became of the text, for the report


def gather(settings: CorpusSettings, beside_config: Path, out: Path) -> Texts:
    out.mkdir(parents=True, exist_ok=True)
    with FileLock(out / ".corpus.lock"):  # the tasks of a cluster's array all start here
        folder = beside_config if settings.folder is None else Path(settings.folder)
        if settings.synthetic:
            write_corpus(folder := out / "text")

        def locate(name: str) -> Path:
            if name not in settings.downloads:
                return folder / name
            download = settings.downloads[name]
            path = folder / name if settings.folder else _fetch(download, name, out / "downloads")
            if sha256(path) != download.sha256.lower():
                raise UserError(f"{path} is not the file that the config names: its SHA-256 sum differs")
            return path

        train, dev, test = (
            [locate(name) if isinstance(name, str) else list(map(locate, name)) for name in names]
            for names in (settings.train, settings.dev, settings.test)
        )
        sums = [list(map(sha256, corpus_files(paths))) for paths in (train, dev, test)]
        splits = {"dev": Split.read(dev, settings), "test": Split.read(test, settings)}
        options = {
            name: v for name, v in vars(settings).items() if name in _PREPARE_OPTIONS and v is not None
        }
        corpus = out / "corpora" / fingerprint(sums[:2], options)
        if not is_corpus(corpus):
            prepare(train=train, dev=dev, out=corpus, **options)
        described = corpus.with_name(f"{corpus.name}-{fingerprint(sums[2])}.json")
        data = remembered(described, lambda: _describe(settings, train, splits, corpus))
    log.info(data["pairs"])
    for warning in data["warnings"]:
        log.warning(warning)
    return Texts(corpus, train, splits["dev"], splits["test"], data)


def _describe(
    settings: CorpusSettings, train: Corpora, splits: dict[str, Split], corpus: Path
) -> dict[str, Any]:
    """What a reader must know before trusting the scores."""
    summary, warnings = read_summary(corpus), []
    blank, long = summary.pairs_dropped["blank side"], summary.pairs_dropped["too long"]
    given = summary.pairs_kept + blank + long
    pairs = (
        f"Training uses {summary.pairs_kept:,} of {given:,} pairs. {long:,} were dropped for having over "
        f"{settings.max_length} subwords (max_length), and {blank:,} for a blank side."
    )
    if blank + long > given / 100:
        warnings.append(f"{(blank + long) / given:.0%} of the training pairs were dropped.")
    for line, ids in enumerate(read_pipeline(corpus).source.encode(splits["test"].sources), 1):
        if len(ids) > MAX_LINE_SUBWORDS:  # found now, and not after the training
            raise UserError(f"test line {line} is over the limit of {MAX_LINE_SUBWORDS:,} subwords: split it")
    overlaps = {name: Overlap(zip(own.sources, own.references, strict=True)) for name, own in splits.items()}
    for pair in settings.read(train, keep_long=True):
        for overlap in overlaps.values():
            overlap.add_training_pair(pair)
    warnings += [
        f"{overlap.sources:,} of the {len(splits[name].sources):,} {name} sources also occur in training, "
        f"{overlap.pairs:,} with the same translation, which flatters the {name} scores."
        for name, overlap in overlaps.items()
        if overlap.sources
    ]
    return {"pairs": pairs, "warnings": warnings}


def _fetch(download: Download, name: str, folder: Path) -> Path:
    path = folder / fingerprint(download.sha256) / Path(name).name
    if path.exists():
        return path
    if not download.url.startswith(("https://", "http://")):
        raise UserError(f"{download.url} is no http or https address: name local files with --corpus.folder")
    log.info(f"downloading {download.url}")
    digest = hashlib.sha256()
    try:
        with urllib.request.urlopen(download.url, timeout=60) as response, write_whole(path) as stream:
            while block := response.read(1 << 20):
                digest.update(block)
                stream.write(block)
            if digest.hexdigest() != download.sha256.lower():
                raise UserError(f"{download.url} has the SHA-256 sum {digest.hexdigest()}, not the config's")
    except (OSError, HTTPException) as error:
        raise UserError(
            f"cannot download {download.url} ({error}): fetch the files yourself, and give --corpus.folder"
        ) from None
    return path
