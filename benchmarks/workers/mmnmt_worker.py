"""mmnmt, through its public interfaces. Unlike the peers, it is timed from text to text."""

import json
import time
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from protocol import Reply, Setup, Train, Translate, serve, timed

from mmnmt import Translator


class Mmnmt:
    def __init__(self, setup: Setup) -> None:
        torch.set_num_threads(setup.threads)
        self.setup = setup
        self.models = Translator.load([*setup.models, *setup.rescorers]).system.models
        self.speed: dict[str, Any] = (
            {"fast": True} if setup.precision == "fast" else {"precision": setup.precision}
        )
        Translator.load(self.models, word_penalty=0, device=setup.device, **self.speed).translate(["."])

    def translate(self, request: Translate) -> Reply:
        options = {"word_penalty": request.word_penalty, "batch_size": request.batch_size, **self.speed}
        translator = Translator.load(self.models, device=self.setup.device, **options)
        decoder: Any = translator.decoder
        decoder.beam_size = request.beam_size
        decoder.min_length = 0  # as for the peers
        if request.steps:
            decoder.min_length = decoder.max_length = request.steps - 1  # the last step writes EOS
        # Given all the lines at once, it would decode one on each core.
        calls = [request.sources] if request.batch_size > 1 else [[line] for line in request.sources]
        lists, seconds = timed(
            lambda: [e for lines in calls for e in translator.n_best(lines, request.n_best)]
        )
        nbest = [[{"tokens": entry.tokens, "score": entry.total} for entry in entries] for entries in lists]
        return {"seconds": seconds, "nbest": nbest}

    def train(self, request: Train) -> Reply:
        """`mmnmt fit` with the paper's recipe, watching its steps go by."""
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
            trainer = {"max_steps": request.warmup_steps + request.steps + 1, "limit_val_batches": 0}
            settings = {
                "model": {"network": {"class_path": type(network).__name__, "init_args": asdict(network)}},
                "data": {"dir": str(folder / "corpus"), "batch_size": request.batch_size},
                "trainer": trainer | {"default_root_dir": name, "accelerator": self.setup.device},
                "length_ratio": {"target": None},
            }
            command = Command(["--config", json.dumps(settings), "--seed_everything", "1"])
            command.trainer.callbacks.append(Watch())
            command.run()
        (began, _), *counted = marks[request.warmup_steps - 1 : -1]
        return {"seconds": counted[-1][0] - began, "target_tokens": sum(tokens for _, tokens in counted)}


if __name__ == "__main__":
    serve(Mmnmt)
