"""Decoding under a Lightning Trainer, which supplies the devices and processes."""

from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

from lightning import LightningModule

from mmnmt.decoding.processes import from_every_process
from mmnmt.translator import Translator

Window = TypeVar("Window")
Result = TypeVar("Result")


class PredictionModule(LightningModule, Generic[Window, Result]):
    """Each `predict_step` reads a window of lines, decodes it and writes the result.

    The first process alone reads and writes. All of them decode, sharing out the window's batches.
    """

    def __init__(
        self,
        translator: Translator,
        windows: Iterator[Window],
        decode: Callable[[Window], Result],
        write: Callable[[Result], None],
    ) -> None:
        super().__init__()
        self.translator, self.windows, self.decode, self.write = translator, windows, decode, write
        self.has_ended = False

    def predict_dataloader(self) -> Iterator[int]:
        # Lightning fetches one batch ahead, which would hold an answer back until the next line is typed.
        # So its batches are empty tickets, and the step does the reading.
        while not self.has_ended:
            yield 0

    def on_predict_start(self) -> None:
        self.translator.place(self.device, shared=self.trainer.world_size > 1)

    def predict_step(self, batch: Any, batch_idx: int) -> bool:
        is_first = self.trainer.is_global_zero
        window = from_every_process(
            lambda: next(self.windows, None) if is_first and not self.has_ended else None
        )[0]
        if window is None:
            self.has_ended = True
        else:
            result = self.decode(window)
            from_every_process(lambda: self.write(result) if is_first else None)
        return self.has_ended
