"""A prepared corpus as Lightning batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np
import torch
from lightning import LightningDataModule
from torch import Tensor

from mmnmt.data.batches import BatchSize, shuffled_batches, sorted_batches
from mmnmt.data.corpus import Corpus, Sentences
from mmnmt.decoding.model import Direction
from mmnmt.errors import require_range
from mmnmt.text.tokenizer import SpecialIds


@dataclass
class Batch:
    source: Tensor  # (B, S)
    source_mask: Tensor  # (B, S), false on the padding
    target: Tensor  # (B, T + 1): the start tokens, the subwords in the order written, EOS, padding
    predicted: Tensor  # the places in the flattened (B, T) at which a subword or EOS comes next

    @classmethod
    def of(
        cls, split: list[Sentences], rows: np.ndarray, direction: Direction, special: SpecialIds
    ) -> "Batch":
        source, target = split[0].padded(rows), split[1].padded(rows, reverse=direction == "r2l")
        start = len(special.start)
        target, ends = np.pad(target, ((0, 0), (start, 1))), start + split[1].lengths[rows]
        target[:, :start] = special.start
        target[np.arange(len(rows)), ends] = special.end
        following = np.arange(1, target.shape[1])
        predicted = np.flatnonzero((start <= following) & (following <= ends[:, None]))
        mask = np.arange(source.shape[1]) < split[0].lengths[rows, None]
        return cls(*map(torch.from_numpy, (source, mask, target, predicted)))


@dataclass
class TrainingBatch:
    """One device's part of one update."""

    pairs: Batch
    is_filler: bool  # the update had too few sentences to go round, and this part must not count
    update_sentences: int
    update_tokens: int


@dataclass
class DevBatch:
    pairs: Batch | None  # None where there were too few sentences to go round
    lines: list[int]


class CorpusData(LightningDataModule):
    def __init__(
        self, dir: Path, batch_size: int = 64, batch_unit: Literal["sentences", "tokens"] = "sentences"
    ) -> None:
        """Batches from a prepared corpus.

        Args:
            dir: The folder that `mmnmt prepare` wrote.
            batch_size: What each device takes in a step. An update has this times the devices times
                accumulate_grad_batches.
            batch_unit: What batch_size counts. A pair's tokens are those of its longer side.
        """
        super().__init__()
        require_range("batch_size", batch_size, 1, 1_000_000)
        self.corpus = Corpus(Path(dir))
        self.text = self.corpus.text
        self.batch_size = BatchSize(batch_size, batch_unit)

    def train_dataloader(self) -> "_Epochs":
        return _Epochs(self.corpus, self.batch_size, self.trainer)

    def val_dataloader(self) -> Any:
        assert self.trainer
        rank, ranks = self.trainer.global_rank, self.trainer.world_size
        direction = cast(Direction, self.trainer.lightning_module.direction)
        batches = []
        for rows in sorted_batches(self.corpus.dev[0].lengths.tolist(), 256 * ranks):
            own = rows[rank::ranks]
            pairs = (
                Batch.of(self.corpus.dev, np.array(own), direction, self.text.target.special) if own else None
            )
            batches.append(DevBatch(pairs, own))
        return torch.utils.data.DataLoader(batches, batch_size=None, collate_fn=lambda batch: batch)  # type: ignore[arg-type]


class _Epochs:
    """The batches of the trainer's current epoch: a function of the seed, the epoch and the update's size.

    Updates are drawn whole and then dealt out, so they are the same however many devices share them.
    """

    def __init__(self, corpus: Corpus, batch_size: BatchSize, trainer: Any) -> None:
        self.split, self.special, self.trainer = corpus.train, corpus.text.target.special, trainer
        self.update_size = batch_size.times(trainer.world_size * trainer.accumulate_grad_batches)
        self.steps = len(self._updates(0, 0)) * trainer.accumulate_grad_batches

    def __len__(self) -> int:
        return self.steps

    def _updates(self, seed: int, epoch: int) -> list[np.ndarray]:
        return shuffled_batches(self.split[0].lengths, self.split[1].lengths, self.update_size, (seed, epoch))

    def __iter__(self) -> Iterator[TrainingBatch]:
        trainer, target = self.trainer, self.split[1]
        module, accumulation = trainer.lightning_module, trainer.accumulate_grad_batches
        updates = self._updates(module.seed, trainer.current_epoch)
        for step in range(trainer.fit_loop.epoch_loop.batch_progress.current.completed, len(self)):
            update = updates[step // accumulation]
            part = step % accumulation * trainer.world_size + trainer.global_rank
            rows = update[part :: accumulation * trainer.world_size]
            pairs = Batch.of(self.split, rows if len(rows) else update[:1], module.direction, self.special)
            yield TrainingBatch(
                pairs, not len(rows), len(update), int(target.lengths[update].sum()) + len(update)
            )

    # Lightning warns about resuming unless these exist. The position is the trainer's, which it saves.
    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass
