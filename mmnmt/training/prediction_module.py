"""Decoding under a Lightning Trainer, which supplies the devices and processes."""

from collections.abc import Iterator
from typing import Any

from lightning import LightningModule

from mmnmt.prediction import Prediction
from mmnmt.translator import Translator


class PredictionModule(LightningModule):
    def __init__(self, translator: Translator, prediction: Prediction[Any]) -> None:
        super().__init__()
        self.translator, self.prediction = translator, prediction

    def predict_dataloader(self) -> Iterator[int]:
        # Lightning fetches one batch ahead, which would hold an answer back until the next line is typed.
        # So its batches are empty tickets, and the step does the reading.
        while not self.prediction.has_ended:
            yield 0

    def on_predict_start(self) -> None:
        self.translator.place(self.device, shared=self.trainer.world_size > 1)

    def predict_step(self, batch: Any, batch_idx: int) -> bool:
        self.prediction.predict_step(self.trainer.is_global_zero)
        return self.prediction.has_ended
