"""The LightningModule: it trains one model, and translates with that or with a whole system."""

import math
import os
import secrets
from collections.abc import Sequence
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR

from mmnmt.checkpoint import describe, load_model, storable_settings, stored_shortlist
from mmnmt.data.shortlist import Shortlist
from mmnmt.decoding import Source
from mmnmt.decoding.model import Direction, Model, reorder
from mmnmt.errors import UserError, require_range
from mmnmt.networks import Architecture, Lstm
from mmnmt.runtime.layers import accelerate
from mmnmt.runtime.linear import deferring_weight_gradients
from mmnmt.runtime.products import has_bfloat16
from mmnmt.runtime.shortlist import Columns
from mmnmt.search.beam import BeamSearch
from mmnmt.search.ensemble import Ensemble
from mmnmt.search.length import LengthScore
from mmnmt.search.ranking import ByScore
from mmnmt.text.input_checks import as_lines
from mmnmt.text.pipeline import TextPipeline
from mmnmt.training.data import Batch, CorpusData, DevBatch, TrainingBatch
from mmnmt.training.loss import cross_entropy
from mmnmt.training.metrics import DevScores
from mmnmt.training.optimizers import Optimizer, Sgd
from mmnmt.training.predicting import TextBatch
from mmnmt.training.schedules import Halving, Schedule
from mmnmt.translator import Translator


class TranslationModule(LightningModule):
    translator: Translator  # what `predict_step` runs
    n_best: int | None = None  # hypotheses for each sentence; by default all that the decoder finds
    origin: dict[str, str | None] | None = None  # the pretrained model that it started from
    shortlist: Shortlist | None = None
    resumed_at = 0  # a step
    _seeded_epoch = -1
    shares_batches = False  # every process gets the same batches, and decodes a part of each

    def __init__(
        self,
        text: TextPipeline | None,
        direction: Direction = "l2r",
        network: Architecture | None = Lstm(),  # noqa: B008
        optimizer: Optimizer = Sgd(),  # noqa: B008
        schedule: Schedule = Halving(),  # noqa: B008
        loss_per: Literal["sentence", "token"] = "sentence",
        label_smoothing: float = 0.0,
        max_gradient_norm: float = 5.0,
        prefer_bfloat16: bool = False,
        dropout: float | None = None,
    ) -> None:
        """One translation model and its recipe. The defaults are the paper's.

        Args:
            text: The corpus's text pipeline. None for a module with no network, as `from_translator` makes.
            direction: l2r writes the target in reading order, and r2l writes the last subword first. It has
                nothing to do with a script's direction: translations always come out in reading order.
            network: Lstm, Transformer or a plug-in's class, with its sizes. null takes --finetune_from's.
            optimizer: Sgd, AdamW or Muon, with its rate.
            schedule: Halving or Trapezoid.
            loss_per: What the summed loss is divided by. The paper's rate of 1.0 assumes sentences.
            label_smoothing: The share of each target's probability that is spread over the vocabulary.
            max_gradient_norm: Gradients are scaled down to this norm. 0 turns that off.
            prefer_bfloat16: Train with bfloat16 products where the hardware has them. Weights stay float32.
            dropout: In place of the network's own.
        """
        super().__init__()
        require_range("label_smoothing", label_smoothing, 0, 0.99)
        require_range("max_gradient_norm", max_gradient_norm, 0)
        if network is None:
            raise UserError("this config fine-tunes a model: name its checkpoint with --finetune_from")
        if dropout is not None:
            network = replace(network, dropout=dropout)  # type: ignore[type-var]
        storable_settings(network)  # refuses now what a checkpoint could not hold
        self.direction, self.architecture = direction, network
        self.optimizer, self.schedule, self.loss_per = optimizer, schedule, loss_per
        self.label_smoothing, self.max_gradient_norm = label_smoothing, max_gradient_norm
        self.prefer_bfloat16 = prefer_bfloat16
        self.seed = int(os.environ.get("PL_GLOBAL_SEED", secrets.randbits(32)))  # set by seed_everything
        self.word_penalty: float | None = None
        self.decoding: dict[str, Any] | None = None  # options for a translator of its own weights
        if text:
            self.text, self.decoding = text, {}
            self.network = accelerate(network.build(*text.sizes))
            self.dev_scores = DevScores(text.target)

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: str | Path, map_location: Any = None, **decoding: Any
    ) -> Self:
        """`decoding` holds options of `Translator.load`, such as `decoder` and `fast`."""
        model = load_model(Path(checkpoint_path))
        assert model.architecture
        module = cls(model.text, model.direction, model.architecture)
        module.network.load_state_dict(model.load_network().state_dict())
        module.shortlist, module.word_penalty, module.decoding = model.shortlist, model.word_penalty, decoding
        module.origin = model.origin
        return module.to(map_location or "cpu")

    @classmethod
    def from_translator(cls, translator: Translator) -> Self:
        """A module that only predicts, with any system: an ensemble, a reranker."""
        module = cls(None)
        module.translator = translator
        return module

    @property
    def data(self) -> CorpusData:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def setup(self, stage: str) -> None:
        self.seed = self.trainer.strategy.broadcast(self.seed)  # given none, each process drew its own
        if stage == "fit":
            # A fine-tuned model knows words that this corpus lacks. A pretrained one has no list of them.
            learnt, self.word_penalty = self.data.corpus.shortlist, None
            self.shortlist = None if self.origin else learnt.union(self.shortlist or learnt)

    def loss(self, batch: Batch, smoothing: float = 0.0, scale: float = 1.0) -> Tensor:
        """Summed over the target's tokens, EOS included."""
        state = self.network.start(batch.source, batch.source_mask)
        hidden, _ = self.network.advance(batch.target[:, :-1], state)
        logits = self.network.logits(hidden.flatten(0, 1).index_select(0, batch.predicted))
        return cross_entropy(logits, batch.target[:, 1:].flatten()[batch.predicted], smoothing) * scale

    def on_train_batch_start(self, batch: TrainingBatch, batch_idx: int) -> None:
        # Dropout follows from the position in the run, so a checkpoint needs no random state.
        # A GPU is seeded once an epoch, since cuDNN rebuilds its dropout state after each seeding.
        if self.device.type == "cpu" or self._seeded_epoch != self.current_epoch:
            position = [self.seed, self.current_epoch, batch_idx, self.global_rank]
            torch.manual_seed(int(np.random.SeedSequence(position).generate_state(1)[0]))
            self._seeded_epoch = self.current_epoch

    def training_step(self, batch: TrainingBatch, batch_idx: int) -> Tensor:
        # Lightning averages over devices and accumulated steps, so each part is scaled up by their number.
        parts = self.trainer.world_size * self.trainer.accumulate_grad_batches
        divisor = batch.update_sentences if self.loss_per == "sentence" else batch.update_tokens
        is_mixed = self.prefer_bfloat16 and has_bfloat16(self.device)
        precision = torch.autocast(self.device.type, torch.bfloat16) if is_mixed else nullcontext()
        with precision, deferring_weight_gradients(self.network):
            loss = self.loss(batch.pairs, self.label_smoothing, 0.0 if batch.is_filler else parts / divisor)
        self.log("train_loss", loss.detach() * divisor / batch.update_tokens, prog_bar=True, batch_size=1)
        self.log("rate", self.trainer.optimizers[0].param_groups[-1]["lr"], batch_size=1)
        return loss

    def configure_optimizers(self) -> Any:
        trainer, optimizer = self.trainer, self.optimizer.build(self.network)
        trainer.fit_loop.setup_data()
        per_epoch = math.ceil(trainer.num_training_batches / trainer.accumulate_grad_batches) or 1

        def factor(steps_here: int) -> float:
            step = self.resumed_at + steps_here
            return self.schedule.factor(step // per_epoch, step, trainer.estimated_stepping_batches)

        # A resumed run takes the optimizer's moments, and keeps its own rates.
        optimizer.register_load_state_dict_pre_hook(
            lambda own, saved: saved | {"param_groups": own.state_dict()["param_groups"]}
        )
        return [optimizer], [{"scheduler": LambdaLR(optimizer, factor), "interval": "step"}]

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        # The schedule follows from the step alone, so a changed one applies at once.
        self.resumed_at, checkpoint["lr_schedulers"] = checkpoint.get("global_step", 0), []
        self.origin, self.shortlist = checkpoint["mmnmt"].get("origin"), stored_shortlist(checkpoint)
        if self.trainer.state.fn != "fit" and self.trainer.ckpt_path:
            self._require_same_kind(model := load_model(Path(self.trainer.ckpt_path)))
            self.word_penalty = model.word_penalty

    def _require_same_kind(self, model: Model) -> None:
        """A Trainer's `ckpt_path` replaces the weights alone."""
        if self.decoding is None or (
            (model.direction, model.architecture, model.text.fingerprint)
            != (self.direction, self.architecture, self.text.fingerprint)
        ):
            raise UserError(
                f"{model.name} has another direction, network or vocabulary than this module: "
                "leave ckpt_path out, and use TranslationModule.load_from_checkpoint"
            )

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
        corpus, target, pairs = self.data.corpus, self.text.target, batch.pairs
        constraints = Columns(target).constraints(1, self.device)
        greedy = BeamSearch(Ensemble([self.network], [1]), ByScore(LengthScore()), constraints, width=1)
        # An early model rambles, so it has a tight limit. That must not follow the batch.
        limits = np.full(len(batch.lines), 2 * max(side.lengths.max() for side in corpus.dev))
        found = greedy.run([(pairs.source, pairs.source_mask)], pairs.source[:, 0], limits)
        texts = [target.decode(reorder(own[0].tokens, self.direction)) if own else "" for own in found]
        references = [corpus.dev_text[line][1] for line in batch.lines]
        self.dev_scores.update(self.loss(pairs), len(pairs.predicted), texts, references)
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

    def on_predict_start(self) -> None:
        if self.decoding is not None:  # a copy, since decoding packs the weights
            weights = partial(deepcopy, self.network)
            model = Model("the module", self.text, self.direction, self.shortlist, weights, self.word_penalty)
            model.architecture = self.architecture
            self.translator = Translator.load([model], **self.decoding)
        self.translator.place(self.device, shared=self.shares_batches)

    def predict_step(self, batch: Sequence[Any], batch_idx: int = 0, dataloader_idx: int = 0) -> TextBatch:
        """The decoder's hypotheses for each sentence, best first. A `Source` brings its own line number."""
        translator = self.translator
        n_best = self.n_best or translator.decoder.list_size(translator.system)
        if isinstance(batch, str):
            raise UserError("a batch is a list of sentences: give DataLoader(sentences, batch_size=64)")
        if isinstance(batch, list) and all(isinstance(sentence, Source) for sentence in batch):
            return TextBatch(translator.decode(batch, n_best))
        if batch_idx == 0:  # the lines are numbered through all batches, as a DistributedSampler deals them
            processes = self._trainer.world_size if self._trainer else 1
            self._decode, self._lines = translator.next_call(), count(self.global_rank, processes)
        sources = [Source(text, next(self._lines)) for text in as_lines(batch, "the batch")]
        return TextBatch(self._decode(sources, n_best))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["mmnmt"] = describe(
            self.architecture, self.text, self.shortlist, self.direction, self.origin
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
