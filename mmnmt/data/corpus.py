"""A prepared corpus on disk.

corpus.json                          format version, summary, checksum of the ids
text.json                            the text pipeline
shortlist.npz                        the target shortlist
{train,dev}.{source,target}.ids      every sentence's ids, end to end (int32)
{train,dev}.{source,target}.lengths  ids in each sentence (int32)
dev.{source,target}.txt              the dev text as given, for BLEU
"""

import json
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from mmnmt.data.shortlist import Shortlist
from mmnmt.errors import UserError
from mmnmt.files import check_format
from mmnmt.text.lines import read_pairs
from mmnmt.text.pipeline import TextPipeline
from mmnmt.text.subwords import PAD

FORMAT_VERSION = 1
SIDES = ("source", "target")
_INT = np.dtype("<i4")


class Sentences:
    """One side of one split. The ids stay on disk."""

    def __init__(self, stem: Path) -> None:
        self.ids = np.asarray(np.memmap(f"{stem}.ids", _INT, "r"))
        self.lengths = np.fromfile(f"{stem}.lengths", _INT)
        self.starts = np.cumsum(self.lengths, dtype=np.int64) - self.lengths
        if self.lengths.sum() != len(self.ids):
            raise ValueError(f"{stem}.ids is incomplete")

    @staticmethod
    def append(stem: Path, sentences: Sequence[Sequence[int]]) -> None:
        for suffix, values in ("ids", chain.from_iterable(sentences)), ("lengths", map(len, sentences)):
            with Path(f"{stem}.{suffix}").open("ab") as stream:
                stream.write(np.fromiter(values, _INT).tobytes())

    def __len__(self) -> int:
        return len(self.lengths)

    def padded(self, rows: np.ndarray, reverse: bool = False) -> np.ndarray:
        """(B, T) ids, padded on the right."""
        lengths = self.lengths[rows, None]
        positions = np.arange(lengths.max())
        real = positions < lengths
        offsets = (lengths - 1 - positions if reverse else positions) * real
        return np.where(real, self.ids[self.starts[rows, None] + offsets], PAD).astype(np.int64)


class Corpus:
    def __init__(self, folder: Path) -> None:
        if not is_corpus(folder):
            raise UserError(f"{folder} is no prepared corpus: make one with `mmnmt prepare --out {folder}`")
        try:
            description = json.loads((folder / "corpus.json").read_bytes())
            check_format(str(folder), description["format_version"], FORMAT_VERSION)
            self.checksum: str = description["checksum"]
            self.text = TextPipeline.from_plain(json.loads((folder / "text.json").read_bytes()))
            self.train = [Sentences(folder / f"train.{side}") for side in SIDES]
            with np.load(folder / "shortlist.npz") as tables:
                self.shortlist = Shortlist(**tables)
            self.dev = [Sentences(folder / f"dev.{side}") for side in SIDES]
        except UserError:
            raise
        except (OSError, ValueError, KeyError, TypeError, BadZipFile) as error:
            raise UserError(f"the corpus in {folder} is damaged ({error}): prepare it again") from None
        self.dev_text = list(read_pairs([folder / f"dev.{side}.txt" for side in SIDES]))
        self.folder = folder


def is_corpus(folder: Path) -> bool:
    return (folder / "corpus.json").is_file()
