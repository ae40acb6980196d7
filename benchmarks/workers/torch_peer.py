"""What OpenNMT-py and Eole, its successor, have in common: batches, search options and the trainer."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any
from unittest.mock import patch

import torch
from exported import (
    ADAM_BETAS,
    ADAM_CLIP_NORM,
    ADAM_RATE,
    CLIP_NORM,
    EOS,
    INITIAL_RANGE,
    LABEL_SMOOTHING,
    LEARNING_RATE,
    PAD,
    Exported,
    write_corpus,
)
from protocol import Ids, Reply, Result, Setup, Train, Translate, timed
from torch import Tensor

# In the order of mmnmt's ids. There is no <unk>, which would add a row to the softmax.
SPECIALS = ["<blank>", "<s>", "</s>"]
# Both would otherwise rank by the mean log-probability, and stop at a ratio of the source's length.
SEARCH_OPTIONS = {"length_penalty": "none", "alpha": 0.0, "max_length_ratio": 0}
_LSTM_RECIPE = {
    "optim": "sgd",
    "learning_rate": LEARNING_RATE,
    "max_grad_norm": CLIP_NORM,
    "param_init": INITIAL_RANGE,
    "normalization": "sents",
}
_TRANSFORMER_RECIPE = {
    "optim": "adam",
    "learning_rate": ADAM_RATE,
    "adam_beta1": ADAM_BETAS[0],
    "adam_beta2": ADAM_BETAS[1],
    "max_grad_norm": ADAM_CLIP_NORM,
    "label_smoothing": LABEL_SMOOTHING,
    "attention_dropout": [0.0],
    "param_init_method": "xavier_uniform",
    "normalization": "tokens",
}

Batch = dict[str, Any]


class TorchPeer(ABC):
    training: ModuleType  # the peer's `train_single`

    def __init__(self, setup: Setup) -> None:
        torch.set_num_threads(setup.threads)
        self.setup = setup
        self.device_id, self.gpu_ranks = (0, [0]) if setup.device == "cuda" else (-1, [])
        if not setup.only_trains:
            self.translator = self.load([Exported.read(folder) for folder in setup.models])

    @abstractmethod
    def load(self, models: Sequence[Exported]) -> Any:
        """The peer's translator."""

    @abstractmethod
    def search(self, batch: Batch) -> dict[str, Any]:
        """The translator's `predictions` and `scores` for a batch from `source_batch`."""

    @abstractmethod
    def training_config(self, model: Exported, data: dict[str, Any], recipe: dict[str, Any]) -> Any:
        """What `training.main` takes."""

    def translate(self, request: Translate) -> Reply:
        torch.set_num_threads(request.threads)
        self.translator.beam_size, self.translator.n_best = request.beam_size, request.n_best
        self.translator.min_length = request.steps or 0

        def search_rows(rows: list[int]) -> list[list[Reply]]:
            sources = [request.sources[row] for row in rows]
            self.translator.max_length = request.steps or 3 * max(map(len, sources)) + 10
            found = self.search(self.source_batch(sources))
            return [
                list(map(_hypothesis, tokens, scores))
                for tokens, scores in zip(found["predictions"], found["scores"], strict=True)
            ]

        lengths = [len(source) for source in request.sources]
        nbest, seconds = timed(lambda: in_batches(lengths, request.batch_size, search_rows))
        return {"seconds": seconds, "nbest": nbest}

    def train(self, request: Train) -> Reply:
        """Run the peer's own `main`, watching its batches go by and saving nothing."""
        model, reply = Exported.read(self.setup.models[0]), {}
        build_batches = self.training.build_dynamic_dataset_iter

        def build_watched(*arguments: Any, task: str, **options: Any) -> Iterator[Any] | None:
            if task != "train":
                return None
            return self._watch(iter(build_batches(*arguments, task=task, **options)), request, reply)

        with (
            TemporaryDirectory() as folder,
            patch.object(self.training, "build_dynamic_dataset_iter", build_watched),
            patch.object(self.training, "build_model_saver", return_value=None),
        ):
            data, recipe = _data(model, request, Path(folder)), self._recipe(model, request)
            self.training.main(self.training_config(model, data, recipe), self.device_id)
        return reply

    def source_batch(self, sources: Sequence[Ids]) -> Batch:
        lengths = torch.tensor([len(source) for source in sources], device=self.setup.device)
        return {"src": self.padded(sources), "srclen": lengths}

    def padded(self, sentences: Sequence[Ids], width: int = 0) -> Tensor:
        width = max(width, *map(len, sentences))
        return torch.tensor([ids + [PAD] * (width - len(ids)) for ids in sentences], device=self.setup.device)

    def _recipe(self, model: Exported, request: Train) -> dict[str, Any]:
        return {
            **(_TRANSFORMER_RECIPE if model.heads else _LSTM_RECIPE),
            "dropout": [model.dropout],
            "batch_type": "sents",
            "batch_size": request.batch_size,
            "bucket_size": len(request.sources),  # sorts the whole corpus by length, before the clock starts
            "num_workers": 0,
            "train_steps": 0,  # until the batches end
            "gpu_ranks": self.gpu_ranks,
        }

    def _watch(self, batches: Iterator[Any], request: Train, reply: Reply) -> Iterator[Any]:
        """The trainer asks for a batch when its last step is done, so the clock can run in here."""
        for _ in range(request.warmup_steps):
            yield next(batches)
        began, lengths = self._now(), []
        for _ in range(request.steps):
            batch, bucket = next(batches)
            lengths.append(batch["tgtlen"])
            yield batch, bucket
        reply["seconds"] = self._now() - began
        reply["target_tokens"] = int((torch.cat(lengths) - 1).sum())  # their lengths count BOS

    def _now(self) -> float:
        if self.setup.device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()


@torch.inference_mode()
def in_batches(keys: Sequence[Any], size: int, run: Callable[[list[int]], list[Result]]) -> list[Result]:
    """Run rows with like keys together, and give the results in the rows' order."""
    order = sorted(range(len(keys)), key=keys.__getitem__)
    results: dict[int, Result] = {}
    for first in range(0, len(order), size):
        rows = order[first : first + size]
        results.update(zip(rows, run(rows), strict=True))
    return [results[row] for row in range(len(keys))]


def stored_vocabularies(model: Exported) -> dict[str, Any]:
    source, target = model.vocabularies(SPECIALS)
    return {"src": source, "tgt": target, "decoder_start_token": "<s>"}


def _hypothesis(tokens: Tensor, score: float) -> Reply:
    return {"tokens": [token for token in tokens.tolist() if token != EOS], "score": float(score)}


def _data(model: Exported, request: Train, folder: Path) -> dict[str, Any]:
    source_vocabulary, target_vocabulary = model.write_vocabularies(SPECIALS, folder)
    sources, targets = write_corpus(request, folder)
    return {
        "data": {"corpus": {"path_src": sources, "path_tgt": targets}},
        "src_vocab": source_vocabulary,
        "tgt_vocab": target_vocabulary,
        "src_vocab_size": model.source_types,
        "tgt_vocab_size": model.target_types,
        "vocab_size_multiple": 1,
        "seed": 1,
    }
