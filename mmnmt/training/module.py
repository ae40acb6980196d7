"""The LightningModule that trains one model."""

import os
import secrets
from contextlib import nullcontext
from typing import Any, Literal

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor

from mmnmt.checkpoint import describe, storable_settings
from mmnmt.decoding import Greedy
from mmnmt.decoding.hypothesis import Source
from mmnmt.errors import require_range
from mmnmt.networks.contract import Architecture
from mmnmt.networks.kernels import has_bfloat16
from mmnmt.networks.lstm import Lstm
from mmnmt.networks.model import Direction, Model
from mmnmt.text.pipeline import TextPipeline
from mmnmt.text.subwords import PAD
from mmnmt.training.data import Batch, CorpusData, DevBatch, TrainingBatch
from mmnmt.training.loss import cross_entropy
from mmnmt.training.metrics import DevScores
from mmnmt.training.optimizers import Optimizer, Sgd
from mmnmt.training.schedules import Halving, Schedule
from mmnmt.translator import Translator


class TranslationModule(LightningModule):
    def __init__(
        self,
        text: TextPipeline,
        direction: Direction = "l2r",
        network: Architecture = Lstm(),  # noqa: B008
        optimizer: Optimizer = Sgd(),  # noqa: B008
        schedule: Schedule = Halving(),  # noqa: B008
        loss_per: Literal["sentence", "token"] = "sentence",
        label_smoothing: float = 0.0,
        max_gradient_norm: float = 5.0,
        prefer_bfloat16: bool = False,
    ) -> None:
        """One translation model and its recipe. The defaults are the paper's.

        Args:
            text: The corpus's text pipeline.
            direction: l2r writes the target in reading order, and r2l writes the last subword first. It has
                nothing to do with a script's direction: translations always come out in reading order.
            network: Lstm, Transformer or a plug-in's class, with its sizes.
            optimizer: Sgd, AdamW or Muon, with its rate.
            schedule: Halving or Trapezoid.
            loss_per: What the summed loss is divided by. The paper's rate of 1.0 assumes sentences.
            label_smoothing: The share of each target's probability that is spread over the vocabulary.
            max_gradient_norm: Gradients are scaled down to this norm. 0 turns that off.
            prefer_bfloat16: Train with bfloat16 products where the hardware has them. Weights stay float32.
        """
        super().__init__()
        require_range("label_smoothing", label_smoothing, 0, 0.99)
        require_range("max_gradient_norm", max_gradient_norm, 0)
        storable_settings(network)  # refuses now what a checkpoint could not hold
        self.text, self.direction, self.architecture = text, direction, network
        self.optimizer, self.schedule, self.loss_per = optimizer, schedule, loss_per
        self.label_smoothing, self.max_gradient_norm = label_smoothing, max_gradient_norm
        self.prefer_bfloat16 = prefer_bfloat16
        self.seed = int(os.environ.get("PL_GLOBAL_SEED", secrets.randbits(32)))  # set by seed_everything
        self.network = network.build(*text.sizes)
        self.dev_scores = DevScores(text.target.rules)

    @property
    def data(self) -> CorpusData:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def setup(self, stage: str) -> None:
        self.seed = self.trainer.strategy.broadcast(self.seed)  # given none, each process drew its own

    def loss(self, batch: Batch, smoothing: float = 0.0, scale: float = 1.0) -> Tensor:
        """Summed over the target's tokens, EOS included."""
        hidden, _ = self.network.advance(batch.target[:, :-1], self.network.start(batch.source))
        following = batch.target[:, 1:].flatten()
        real = (following != PAD).nonzero()[:, 0]
        logits = self.network.logits(hidden.flatten(0, 1).index_select(0, real))
        return cross_entropy(logits, following[real], smoothing) * scale

    def on_train_batch_start(self, batch: TrainingBatch, batch_idx: int) -> None:
        # Dropout follows from the position in the run, so a checkpoint needs no random state.
        position = [self.seed, self.current_epoch, batch_idx, self.global_rank]
        torch.manual_seed(int(np.random.SeedSequence(position).generate_state(1)[0]))
        factor = self.schedule.factor(
            self.current_epoch, self.global_step, self.trainer.estimated_stepping_batches
        )
        for group in self.trainer.optimizers[0].param_groups:
            group.update(self.optimizer.settings(group, factor))
        self.rate = self.optimizer.rate * factor

    def training_step(self, batch: TrainingBatch, batch_idx: int) -> Tensor:
        # Lightning averages over devices and accumulated steps, so each part is scaled up by their number.
        parts = self.trainer.world_size * self.trainer.accumulate_grad_batches
        divisor = batch.update_sentences if self.loss_per == "sentence" else batch.update_tokens
        is_mixed = self.prefer_bfloat16 and has_bfloat16(self.device)
        with torch.autocast(self.device.type, torch.bfloat16) if is_mixed else nullcontext():
            loss = self.loss(batch.pairs, self.label_smoothing, 0.0 if batch.is_filler else parts / divisor)
        self.log("train_loss", loss.detach() * divisor / batch.update_tokens, prog_bar=True, batch_size=1)
        self.log("rate", self.rate, batch_size=1)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.optimizer.build(self.network)

    def configure_gradient_clipping(
        self,
        optimizer: Any,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        limit = self.max_gradient_norm if gradient_clip_val is None else gradient_clip_val
        self.clip_gradients(optimizer, limit, gradient_clip_algorithm)

    def validation_step(self, batch: DevBatch, batch_idx: int) -> dict[str, Any]:
        """Gives the greedy translations by line."""
        if batch.pairs is None:
            self.dev_scores.update(torch.zeros((), device=self.device), 0, [], [])
            return {"translations": {}}
        corpus = self.data.corpus
        model = Model(
            "the model in training", self.text, self.direction, corpus.shortlist, lambda _: self.network, 0.0
        )
        # A set limit: an early model that rambles deserves no warning. It must not follow the batch.
        decoder = Greedy(max_length=2 * max(int(side.lengths.max()) for side in corpus.dev))
        translator = Translator.load([model], decoder, batch_size=len(batch.lines), device=str(self.device))
        best = [
            found[0]
            for found in translator.decode([Source(corpus.dev_text[n][0], n) for n in batch.lines], 1)
        ]
        subwords = int(corpus.dev[1].lengths[batch.lines].sum()) + len(batch.lines)  # each has an EOS
        texts = [entry.text for entry in best]
        self.dev_scores.update(
            self.loss(batch.pairs), subwords, texts, [corpus.dev_text[n][1] for n in batch.lines]
        )
        return {"translations": dict(zip(batch.lines, texts, strict=True))}

    def on_validation_epoch_end(self) -> None:
        # Already summed over processes, so Lightning must not reduce them again.
        self.log_dict(self.dev_scores.compute(), prog_bar=True)
        self.dev_scores.reset()

    def score_on_dev(self) -> dict[str, float]:
        """Validation outside the trainer's loop, with no logging or callbacks. All processes must call it."""
        self.eval()
        with torch.inference_mode():
            for index, batch in enumerate(self.data.val_dataloader()):
                self.validation_step(self.transfer_batch_to_device(batch, self.device, 0), index)
            scores = self.dev_scores.compute()
            self.dev_scores.reset()
        return scores

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["mmnmt"] = describe(
            self.architecture, self.text, self.data.corpus.shortlist, self.direction
        )
        checkpoint["mmnmt"]["training"] = self.recipe()

    def recipe(self) -> dict[str, Any]:
        """Plain values from which a resumed run can tell what has changed."""
        data, parts = self.data, self.trainer.world_size * self.trainer.accumulate_grad_batches
        return {
            "seed": self.seed,
            "corpus": data.corpus.checksum,
            "updates of": str(data.batch_size.times(parts)),
            "accumulate_grad_batches": self.trainer.accumulate_grad_batches,
            "kind of optimizer": type(self.optimizer).__name__,
            "optimizer": repr(self.optimizer),
            "schedule": repr(self.schedule),
            "loss_per": self.loss_per,
            "label_smoothing": self.label_smoothing,
            "max_gradient_norm": self.max_gradient_norm,
        }
