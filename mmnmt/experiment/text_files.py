"""An experiment's text: found, downloaded or generated, and then prepared."""

import hashlib
import urllib.request
from dataclasses import dataclass
from http.client import HTTPException
from inspect import signature
from pathlib import Path

from filelock import FileLock

from mmnmt.data.corpus import is_corpus
from mmnmt.data.prepare import prepare
from mmnmt.demo.corpus import write_corpus
from mmnmt.errors import UserError
from mmnmt.experiment.settings import CorpusSettings, Download
from mmnmt.experiment.store import fingerprint, sha256
from mmnmt.files import write_whole
from mmnmt.log import log
from mmnmt.text.lines import read_pairs

_PREPARE_OPTIONS = signature(prepare).parameters.keys() - {"train", "dev"}


@dataclass(frozen=True)
class Split:
    sources: list[str]
    references: list[str]

    @classmethod
    def read(cls, paths: list[Path], encoding: str) -> "Split":
        pairs = list(read_pairs(paths, encoding))
        if not any(source.strip() and reference.strip() for source, reference in pairs):
            raise UserError(f"{paths[0]} holds no sentence pair")
        return cls([source for source, _ in pairs], [reference for _, reference in pairs])

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.sources, self.references)


@dataclass(frozen=True)
class Texts:
    corpus: Path  # prepared
    train: list[Path]
    dev: Split
    test: Split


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
            [locate(name) for name in names] for names in (settings.train, settings.dev, settings.test)
        )
        sums = [[sha256(path) for path in paths] for paths in (train, dev, test)]
        dev_split, test_split = Split.read(dev, settings.encoding), Split.read(test, settings.encoding)
        options = {name: value for name, value in vars(settings).items() if name in _PREPARE_OPTIONS}
        corpus = out / "corpora" / fingerprint(sums[:2], options)
        if not is_corpus(corpus):
            summary = prepare(train=train, dev=dev, out=corpus, **options)
            log.info(
                f"prepared {summary.pairs_kept:,} pairs, and dropped {sum(summary.pairs_dropped.values()):,}"
            )
    return Texts(corpus, train, dev_split, test_split)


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
