"""mmnmt, through its public interfaces. It is sent text, and tokenises on its own clock."""

import json
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from exported import ADAM_CLIP_NORM, ADAM_RATE, LABEL_SMOOTHING
from protocol import Reply, Setup, Train, Translate, serve, timed

from mmnmt import Translator

_EQUAL_WORK = {
    "optimizer": {"class_path": "AdamW", "init_args": {"rate": ADAM_RATE, "weight_decay": 0}},
    "label_smoothing": LABEL_SMOOTHING,
    "max_gradient_norm": ADAM_CLIP_NORM,
    "prefer_bfloat16": False,
}


class _TimedEnough(Exception):
    """Ends a run before it saves anything."""


class Mmnmt:
    def __init__(self, setup: Setup) -> None:
        torch.set_num_threads(setup.threads)
        self.setup = setup
        self.models = Translator.load([*setup.models, *setup.rescorers]).system.models
        if not setup.only_trains:
            self._translator().translate(["."])  # packs the weights, and compiles

    def _translator(self, **options: Any) -> Translator:
        setup = self.setup
        options |= {"fast": True} if setup.precision == "fast" else {"precision": setup.precision}
        options |= {"word_penalty": 0, "split_sentences": False}  # as for the peers
        return Translator.load(self.models, device=setup.device, compile=setup.compile, **options)

    def translate(self, request: Translate) -> Reply:
        torch.set_num_threads(request.translators * request.threads)
        translator = self._translator(batch_size=request.batch_size)
        decoder: Any = translator.decoder
        decoder.beam_size = request.beam_size
        decoder.min_length = 0  # as for the peers
        if request.steps:
            decoder.min_length = decoder.max_length = request.steps - 1  # the last step writes EOS
        self.models[0].text.source.encode(request.sources)  # fills the word caches, as the peers' are
        calls = request.calls(request.sources)
        lists, seconds = timed(
            lambda: [e for lines in calls for e in translator.n_best(lines, request.n_best)]
        )
        nbest = [[{"tokens": entry.tokens, "score": entry.total} for entry in entries] for entries in lists]
        return {"seconds": seconds, "nbest": nbest}

    def train(self, request: Train) -> Reply:
        """`mmnmt fit` with the config's recipe or else the paper's, watching its steps go by."""
        from lightning import Callback

        from mmnmt.cli.fit import Command
        from mmnmt.data.prepare import prepare

        marks: list[tuple[float, int]] = []

        class Watch(Callback):
            def on_train_batch_end(
                self, trainer: Any, module: Any, loss: Any, batch: Any, index: int
            ) -> None:
                float(loss["loss"])  # waits for a GPU
                marks.append((time.perf_counter(), batch.update_tokens))
                if len(marks) == request.warmup_steps + request.steps:
                    raise _TimedEnough

        text, network = self.models[0].text, self.models[0].architecture
        with TemporaryDirectory() as name:
            folder, rows = (
                Path(name),
                [f"{s}\t{t}\n" for s, t in zip(request.sources, request.targets, strict=True)],
            )
            (folder / "train").write_text("".join(rows), encoding="utf-8")
            (folder / "dev").write_text(rows[0], encoding="utf-8")
            prepare(
                *text.language_pair.split("-"),
                [folder / "train"],
                [folder / "dev"],
                folder / "corpus",
                text=text,
            )
            trainer = {"max_steps": request.warmup_steps + request.steps + 1, "accumulate_grad_batches": 1}
            model = {"network": {"class_path": type(network).__name__, "init_args": asdict(network)}}
            batches = {"batch_size": request.batch_size, "batch_unit": "sentences"}
            settings = {
                "model": model
                | (_EQUAL_WORK if request.config and self.setup.precision != "shipped" else {}),
                "data": batches | {"dir": str(folder / "corpus")},
                "trainer": trainer | {"default_root_dir": name, "accelerator": self.setup.device},
                "length_ratio": {"target": None},
            }
            configs = filter(None, [request.config, json.dumps(settings)])
            command = Command([*(f"--config={config}" for config in configs), "--seed_everything=1"])
            command.trainer.callbacks.append(Watch())
            with suppress(_TimedEnough):
                command.run()
        (began, _), *counted = marks[request.warmup_steps - 1 :]
        return {"seconds": counted[-1][0] - began, "target_tokens": sum(tokens for _, tokens in counted)}


if __name__ == "__main__":
    serve(Mmnmt)
