"""Marian's nearest network, with random weights that never choose EOS. Its translations mean nothing."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from exported import (
    ADAM_BETAS,
    ADAM_CLIP_NORM,
    ADAM_RATE,
    CLIP_NORM,
    LABEL_SMOOTHING,
    LEARNING_RATE,
    Exported,
    as_text,
    write_corpus,
)
from protocol import Reply, Setup, Train, Translate, peak_rss_mb, serve, timed
from pymarian import Translator

# Marian fixes the ids of its own two. The third stands in for the one more that mmnmt has.
_SPECIALS = ["</s>", "<unk>", "<unused>"]
_PROGRESS = re.compile(r"Up\. (?P<step>\d+) .* after (?P<tokens>[\d,]+)")


class Marian:
    def __init__(self, setup: Setup) -> None:
        self.models = [Exported.read(folder) for folder in setup.models]
        self.hardware = {"cpu-threads": setup.threads if setup.device == "cpu" else 0}
        if not setup.only_trains:
            self._load(setup)

    def _load(self, setup: Setup) -> None:
        folders = [model.converted("marian", _write_random_model) for model in self.models]
        options = {
            "models": [folder / "model.npz" for folder in folders],
            "weights": [1 / len(folders)] * len(folders),
            "vocabs": [folders[0] / "source.vocab", folders[0] / "target.vocab"],
            "n-best": True,
            "quiet": True,
            **self.hardware,
        }
        if setup.precision == "int8":
            # Packing at run time reaches the recurrent matrices, which `marian-conv` leaves in float32.
            options |= {"optimize": True, "gemm-type": "packed8"}
        with TemporaryDirectory() as folder:
            self.translator = Translator(config=_write_config(options, Path(folder)))
        # Each thread loads and packs its own copy of the weights when it meets its first batch.
        self.translator.translate(["3"] * 2 * setup.threads)

    def translate(self, request: Translate) -> Reply:
        # It stops on reaching this times the source's length with EOS. The half absorbs rounding.
        factor = (request.steps - 0.5) / (len(request.sources[0]) + 1) if request.steps else 3
        options = {
            "beam-size": request.beam_size,
            "max-length-factor": factor,
            "mini-batch": request.batch_size,
            "maxi-batch": len(request.sources),
            "maxi-batch-sort": "src",
        }
        calls = request.calls(as_text(request.sources))
        outputs, seconds = timed(lambda: [self.translator.translate(call, **options) for call in calls])
        nbest = [hypotheses for output in outputs for hypotheses in _n_best(output, request)]
        return {"seconds": seconds, "nbest": nbest}

    def train(self, request: Train) -> Reply:
        """Run its trainer, and read the clock as each step's log line arrives."""
        recipe = {
            **_optimizer(self.models[0], request),
            "cost-type": "ce-sum",  # its log counts tokens only for a summed loss
            "mini-batch": request.batch_size,
            "maxi-batch": -(-len(request.sources) // request.batch_size),
            "sync-sgd": True,  # the threads share one batch, as the others' do
            "max-length": 1000,
            "after": f"{request.warmup_steps + request.steps + 1}u",  # still alive when its memory is read
            "disp-freq": 1,
            "disp-label-counts": True,
            "seed": 1,
            **self.hardware,
        }
        with TemporaryDirectory() as folder:
            command = _training_command(self.models[0], request, Path(folder), recipe)
            with subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
            ) as run:
                try:
                    return _follow(run, request)
                finally:
                    run.kill()  # a gentler signal would make it save the model


def _optimizer(model: Exported, request: Train) -> dict[str, Any]:
    """The loss is a sum, so these are rescaled to the others' mean: over tokens, or for an LSTM sentences."""
    if model.heads:
        return {
            "optimizer": "adam",
            "learn-rate": ADAM_RATE,
            "optimizer-params": [*ADAM_BETAS, 1e-8],
            "clip-norm": ADAM_CLIP_NORM * request.batch_size * (len(request.targets[0]) + 1),
            "label-smoothing": LABEL_SMOOTHING,
        }
    return {
        "optimizer": "sgd",
        "learn-rate": LEARNING_RATE / request.batch_size,
        "clip-norm": CLIP_NORM * request.batch_size,
    }


def _n_best(lines: list[str], request: Translate) -> list[list[Reply]]:
    """Read `source number ||| tokens ||| members' scores ||| score` lines."""
    sources: dict[str, list[Reply]] = {}
    for line in lines:
        number, text, _, total = line.split("|||")
        tokens = [int(token) for token in text.split()]
        sources.setdefault(number, []).append({"tokens": tokens, "score": float(total)})
    return [hypotheses[: request.n_best] for hypotheses in sources.values()]


def _follow(run: subprocess.Popen[str], request: Train) -> Reply:
    began, tokens_before = 0.0, 0
    for line in run.stderr or ():
        now = time.perf_counter()
        sys.stderr.write(line)
        if progress := _PROGRESS.search(line):
            step, tokens = int(progress["step"]), int(progress["tokens"].replace(",", ""))
            if step == request.warmup_steps:
                began, tokens_before = now, tokens
            if step == request.warmup_steps + request.steps:
                return {
                    "seconds": now - began,
                    "target_tokens": tokens - tokens_before,
                    "peak_rss_mb": peak_rss_mb(run.pid),
                }
    raise RuntimeError("Marian stopped training early: see its log above")


def _write_random_model(model: Exported, folder: Path) -> None:
    # Only its trainer creates weights, so it takes one step of no size.
    recipe = {"optimizer": "sgd", "learn-rate": 0, "after": "1u", "cpu-threads": 1, "overwrite": True}
    subprocess.run(
        _training_command(model, Train([[3]], [[3]]), folder, recipe), stdin=subprocess.DEVNULL, check=True
    )
    with np.load(folder / "model.npz") as stored:
        weights = dict(stored)
    weights["decoder_ff_logit_l2_b"][..., : len(_SPECIALS)] = -1e4
    np.savez(folder / "model.npz", **weights)
    (folder / "model.npz.optimizer.npz").unlink()  # as large as the model


def _training_command(model: Exported, request: Train, folder: Path, recipe: dict[str, Any]) -> list[str]:
    options = {
        "model": folder / "model.npz",
        "train-sets": list(write_corpus(request, folder)),
        "vocabs": list(model.write_vocabularies(_SPECIALS, folder)),
        "shuffle-in-ram": True,
        "dim-emb": model.embedding_size,
        "enc-depth": model.layers,
        "tied-embeddings": model.tie_output,
        "tied-embeddings-src": model.tie_source,
        **(_transformer(model) if model.heads else _lstm(model)),
    }
    return [sys.executable, "-m", "pymarian", "train", "--config", _write_config(options | recipe, folder)]


def _lstm(model: Exported) -> dict[str, Any]:
    return {
        "type": "s2s",
        "dim-rnn": model.hidden_size,  # each direction of its encoder gets the whole width
        "enc-cell": "lstm",
        "dec-cell": "lstm",
        # Its first decoder layer is itself a stack, with attention after the first cell. Putting our
        # layers there gives as many cells a step as ours, one of which reads the context.
        "dec-depth": 1,
        "dec-cell-base-depth": model.layers,
        "dropout-rnn": model.dropout,
    }


def _transformer(model: Exported) -> dict[str, Any]:
    return {
        "type": "transformer",
        "dec-depth": model.layers,
        "transformer-heads": model.heads,
        "transformer-dim-ffn": model.feed_forward,
        "transformer-ffn-activation": "relu",
        "transformer-dropout": model.dropout,
        # Pre-norm: n normalises, d drops out, and a adds the block's input.
        "transformer-preprocess": "n",
        "transformer-postprocess": "da",
        "transformer-postprocess-emb": "d",
        "transformer-postprocess-top": "n",
    }


def _write_config(options: dict[str, Any], folder: Path) -> str:
    """Unlike its argument string, a file can hold paths with spaces. JSON is valid YAML."""
    path = folder / "config.yaml"
    path.write_text(json.dumps(options, default=str, ensure_ascii=False))
    return str(path)


if __name__ == "__main__":
    serve(Marian)
