"""What `Trainer.predict` needs to stream lines: a loader of windows, and a writer."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO, Self

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import BasePredictionWriter
from tqdm import tqdm

from mmnmt.decoding import Hypothesis, Source
from mmnmt.runtime.processes import from_first_process
from mmnmt.text.lines import chunks

Format = Callable[[Source, list[Hypothesis]], Iterable[str]]  # one input line's output lines


class TextBatch(list[Any]):
    def to(self, *_: Any, **__: Any) -> Self:
        """Lightning would otherwise search every sentence and hypothesis for tensors to move."""
        return self


class Windows:
    """The first process alone reads. Every process gets each window, and decodes a share of its batches."""

    def __init__(self, read: Callable[[], Iterable[Source]], size: int) -> None:
        self.read, self.size = read, size

    def __len__(self) -> int:
        # Without a length Lightning reads one batch ahead, and a terminal's answers would lag a line.
        return 2**40

    def __iter__(self) -> Iterator[list[Source]]:
        windows = self._read_windows()
        while window := from_first_process(lambda: next(windows, None)):
            yield TextBatch(window)

    def _read_windows(self) -> Iterator[list[Source]]:
        yield from chunks(self.read(), self.size)


class LineWriter(BasePredictionWriter):
    def __init__(self, file: BinaryIO, format: Format, bar: tqdm) -> None:
        super().__init__("batch")
        self.file, self.format, self.bar = file, format, bar
        self.lines, self.began = 0, time.perf_counter()

    def write_on_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, prediction: Any, indices: Any, batch: Any, *_: int
    ) -> None:
        def write() -> None:
            lines = (line for pair in zip(batch, prediction, strict=True) for line in self.format(*pair))
            with tqdm.external_write_mode(file=sys.stderr):
                self.file.write("".join(line + "\n" for line in lines).encode())
                self.file.flush()

        from_first_process(write)
        self.lines += len(batch)
        self.bar.update(len(batch))

    def on_predict_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        speed = self.lines / (time.perf_counter() - self.began)
        for logger in trainer.loggers:
            logger.log_metrics({"lines": self.lines, "lines_per_second": speed}, 0)
            logger.save()
