"""A prepared corpus on disk.

corpus.json                          format version, summary, checksum of all files but the shortlist
text.json                            the text pipeline
shortlist.npz                        the target shortlist, which has checksums of its own
{train,dev}.{source,target}.ids      every sentence's ids, end to end (int32)
{train,dev}.{source,target}.lengths  ids in each sentence (int32)
dev.{source,target}.txt              the dev text as given, for BLEU
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from mmnmt.data.shortlist import Shortlist
from mmnmt.errors import UserError
from mmnmt.files import check_format
from mmnmt.text.pipeline import TextPipeline

FORMAT_VERSION = 2
SIDES = ("source", "target")
_INT = np.dtype("<i4")
_SUMMED_FILES = sorted(
    [f"{split}.{side}.{kind}" for split in ("train", "dev") for side in SIDES for kind in ("ids", "lengths")]
    + [f"dev.{side}.txt" for side in SIDES]
    + ["text.json"]
)
FILES = [*_SUMMED_FILES, "shortlist.npz", "corpus.json"]


@dataclass
class Summary:
    """What became of the given text."""

    pairs_kept: int = 0
    pairs_dropped: dict[str, int] = field(default_factory=lambda: {"blank side": 0, "too long": 0})
    dev_pairs: int = 0
    dev_pairs_blank: int = 0
    dev_sources_in_training: int = 0
    dev_pairs_in_training: int = 0
    source_types: int = 0
    target_types: int = 0


class Sentences:
    """One side of one split. The ids stay on disk."""

    def __init__(self, stem: Path) -> None:
        self.ids = np.asarray(np.memmap(f"{stem}.ids", _INT, "r"))
        self.lengths = np.fromfile(f"{stem}.lengths", _INT)
        self.starts = np.cumsum(self.lengths, dtype=np.int64) - self.lengths

    @staticmethod
    def append(stem: Path, sentences: Sequence[Sequence[int]]) -> None:
        for suffix, values in ("ids", chain.from_iterable(sentences)), ("lengths", map(len, sentences)):
            with Path(f"{stem}.{suffix}").open("ab") as stream:
                stream.write(np.fromiter(values, _INT).tobytes())

    def __len__(self) -> int:
        return len(self.lengths)

    def padded(self, rows: np.ndarray, reverse: bool = False) -> np.ndarray:
        """(B, T) ids, padded on the right with 0."""
        lengths = self.lengths[rows, None]
        positions = np.arange(lengths.max())
        real = positions < lengths
        offsets = (lengths - 1 - positions if reverse else positions) * real
        return np.where(real, self.ids[self.starts[rows, None] + offsets], 0).astype(np.int64)


class Corpus:
    def __init__(self, folder: Path) -> None:
        with _opened(folder) as description:
            self.checksum: str = description["checksum"]
            if _checksum(folder) != self.checksum:
                raise ValueError("its files do not match their checksum")
            self.train = [Sentences(folder / f"train.{side}") for side in SIDES]
            self.dev = [Sentences(folder / f"dev.{side}") for side in SIDES]
            with ZipFile(folder / "shortlist.npz") as archive:  # np.load alone may stop short of a checksum
                tables = (archive.read(f"{name}.npy") for name in ("common", "translations"))
                self.shortlist = Shortlist(*(np.load(BytesIO(table)) for table in tables))
        self.text = read_pipeline(folder)
        sides = [(folder / f"dev.{side}.txt").read_bytes().decode().split("\n")[:-1] for side in SIDES]
        self.dev_text: list[tuple[str, str]] = list(zip(sides[0], sides[1], strict=True))
        self.folder = folder


def read_pipeline(folder: Path) -> TextPipeline:
    """A corpus's text pipeline, without reading its ids."""
    with _opened(folder):
        return TextPipeline.from_plain(json.loads((folder / "text.json").read_bytes()))


def read_summary(folder: Path) -> Summary:
    with _opened(folder) as description:
        return Summary(**description["summary"])


def complete_corpus(folder: Path, text: TextPipeline, summary: Summary) -> None:
    """Add the pipeline, the shortlist and the description to a folder of sentences."""
    (folder / "text.json").write_bytes(json.dumps(text.to_plain(), ensure_ascii=False).encode())
    source, target = (Sentences(folder / f"train.{side}") for side in SIDES)
    types = len(text.source), len(text.target)
    shortlist = Shortlist.learn((source.ids, target.ids), (source.lengths, target.lengths), types)
    np.savez(folder / "shortlist.npz", **vars(shortlist))
    description = {
        "format_version": FORMAT_VERSION,
        "checksum": _checksum(folder),
        "summary": asdict(summary),
    }
    (folder / "corpus.json").write_text(json.dumps(description, indent=2) + "\n")


def is_corpus(folder: Path) -> bool:
    """Whether `prepare` wrote this folder's corpus.json, which is a name that others use too."""
    try:
        description = json.loads((folder / "corpus.json").read_bytes())
        return {"format_version", "checksum"} <= description.keys() and "pairs_kept" in description["summary"]
    except (OSError, ValueError, AttributeError, KeyError, TypeError):
        return False


@contextmanager
def _opened(folder: Path) -> Iterator[dict[str, Any]]:
    """The description of a corpus. Whatever cannot be read within the block counts as damage."""
    if not (folder / "corpus.json").is_file():
        raise UserError(f"{folder} is no prepared corpus: make one with `mmnmt prepare --out {folder}`")
    try:
        description = json.loads((folder / "corpus.json").read_bytes())
        check_format(str(folder), description["format_version"], FORMAT_VERSION)
        yield description
    except UserError:
        raise
    except (OSError, EOFError, ValueError, KeyError, TypeError, RuntimeError, BadZipFile) as error:
        raise UserError(f"the corpus in {folder} is damaged ({error}): prepare it again") from None


def _checksum(folder: Path) -> str:
    checksum = hashlib.sha256()
    for name in _SUMMED_FILES:
        with (folder / name).open("rb") as stream:
            checksum.update(hashlib.file_digest(stream, "sha256").digest())
    return checksum.hexdigest()
