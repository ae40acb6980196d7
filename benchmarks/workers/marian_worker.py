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
from exported import CLIP_NORM, DROPOUT, LEARNING_RATE, Exported, as_text, write_corpus
from protocol import Reply, Setup, Train, Translate, peak_rss_mb, serve, timed
from pymarian import Translator

# Marian fixes the ids of its own two. The third stands in for the one more that mmnmt has.
_SPECIALS = ["</s>", "<unk>", "<unused>"]
_PROGRESS = re.compile(r"Up\. (?P<step>\d+) .* after (?P<tokens>[\d,]+)")


class Marian:
    def __init__(self, setup: Setup) -> None:
        self.models = [Exported.read(folder) for folder in setup.models]
        self.hardware = {"cpu-threads": setup.threads if setup.device == "cpu" else 0}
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
            "word-penalty": -request.word_penalty,
            "max-length-factor": factor,
            "mini-batch": request.batch_size,
            "maxi-batch": len(request.sources),
            "maxi-batch-sort": "src",
        }
        lines = as_text(request.sources)
        calls = [lines] if request.batch_size > 1 else [[line] for line in lines]
        outputs, seconds = timed(lambda: [self.translator.translate(call, **options) for call in calls])
        nbest = [hypotheses for output in outputs for hypotheses in _n_best(output, request)]
        return {"seconds": seconds, "nbest": nbest}

    def train(self, request: Train) -> Reply:
        """Run its trainer, and read the clock as each step's log line arrives."""
        recipe = {
            "optimizer": "sgd",
            # Its log counts tokens only for a summed loss. Rescaled, that is the mean over sentences.
            "cost-type": "ce-sum",
            "learn-rate": LEARNING_RATE / request.batch_size,
            "clip-norm": CLIP_NORM * request.batch_size,
            "dropout-rnn": DROPOUT,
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


def _n_best(lines: list[str], request: Translate) -> list[list[Reply]]:
    """Read `source number ||| tokens ||| members' scores ||| score` lines."""
    sources: dict[str, list[Reply]] = {}
    for line in lines:
        number, text, _, total = line.split("|||")
        tokens = [int(token) for token in text.split()]
        score = float(total) - request.word_penalty * len(tokens)
        sources.setdefault(number, []).append({"tokens": tokens, "score": score})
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
        "type": "s2s",
        "dim-emb": model.embedding_size,
        "dim-rnn": model.hidden_size,  # each direction of its encoder gets the whole width
        "enc-cell": "lstm",
        "enc-depth": model.layers,
        "dec-cell": "lstm",
        # Its first decoder layer is itself a stack, with attention after the first cell. Putting our
        # layers there gives as many cells a step as ours, one of which reads the context.
        "dec-depth": 1,
        "dec-cell-base-depth": model.layers,
        "tied-embeddings": model.tie_output,
    }
    return [sys.executable, "-m", "pymarian", "train", "--config", _write_config(options | recipe, folder)]


def _write_config(options: dict[str, Any], folder: Path) -> str:
    """Unlike its argument string, a file can hold paths with spaces. JSON is valid YAML."""
    path = folder / "config.yaml"
    path.write_text(json.dumps(options, default=str, ensure_ascii=False))
    return str(path)


if __name__ == "__main__":
    serve(Marian)
