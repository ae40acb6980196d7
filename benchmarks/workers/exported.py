"""An exported model as the workers read it, and the files that every peer wants beside it."""

import json
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from protocol import Ids, Train

PAD, BOS, EOS = 0, 1, 2
# The paper's recipe, for an LSTM.
LEARNING_RATE, CLIP_NORM, INITIAL_RANGE = 1.0, 5.0, 0.1
# For a Transformer.
ADAM_RATE, ADAM_BETAS, ADAM_CLIP_NORM, LABEL_SMOOTHING = 1e-4, (0.9, 0.98), 1.0, 0.1


@dataclass(frozen=True)
class Exported:
    folder: Path
    source_types: int
    target_types: int
    embedding_size: int
    hidden_size: int
    layers: int
    tie_output: bool
    dropout: float
    tie_source: bool = False
    heads: int = 0  # 0 for an LSTM
    feed_forward: int = 0

    @classmethod
    def read(cls, folder: str) -> "Exported":
        return cls(Path(folder).resolve(), **json.loads(Path(folder, "shape.json").read_text()))

    @property
    def weights_file(self) -> Path:
        return self.folder / "weights.pt"

    @property
    def shortlist_file(self) -> Path:
        return self.folder / "shortlist.npz"

    def converted(self, peer: str, write: Callable[["Exported", Path], None]) -> Path:
        """The folder of this model in a peer's own format. It is kept, so later starts only load it."""
        finished = self.folder / "converted" / peer
        if not finished.exists():
            draft = finished.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            write(self, draft)
            draft.rename(finished)
        return finished

    def vocabularies(self, specials: Sequence[str]) -> tuple[list[str], list[str]]:
        """After the peer's specials, each token is its own id in decimal."""
        source, target = (
            [*specials, *map(str, range(len(specials), types))]
            for types in (self.source_types, self.target_types)
        )
        return source, target

    def write_vocabularies(self, specials: Sequence[str], folder: Path) -> tuple[str, str]:
        source, target = self.vocabularies(specials)
        return _write_lines(folder / "source.vocab", source), _write_lines(folder / "target.vocab", target)


def as_text(sentences: Sequence[Ids]) -> list[str]:
    return [" ".join(map(str, ids)) for ids in sentences]


def write_corpus(request: Train, folder: Path) -> tuple[str, str]:
    return (
        _write_lines(folder / "source.txt", as_text(request.sources)),
        _write_lines(folder / "target.txt", as_text(request.targets)),
    )


def _write_lines(path: Path, lines: Sequence[str]) -> str:
    path.write_text("".join(f"{line}\n" for line in lines))
    return str(path)
