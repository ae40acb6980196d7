"""One toolkit in one precision: a worker process, and what was measured on it."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from models import Models
from workers.export import export
from workloads import Workload

from mmnmt.checkpoint import load_model

_BEAM = 10


class Contestant:
    def __init__(
        self, name: str, workload: Workload, models: Models, peers_python: Path, hardware: dict[str, Any]
    ) -> None:
        self.name, self.workload = name, workload
        toolkit, precision = name.split()
        self.is_ours = toolkit == "mmnmt"
        self.text = load_model(models.checkpoint(workload.models[0])).text
        self.rates: list[float] = []
        self.batch_size = workload.batch_sizes[0]
        self.best: list[dict[str, Any]] = []  # each sentence's best hypothesis, in reading order
        self.peak_memory = 0.0
        paths = {
            key: [self._path(models, model) for model in getattr(workload, key)]
            for key in ("models", "rescorers")
        }
        script = Path(__file__).parent / "workers" / f"{toolkit}_worker.py"
        command = [
            sys.executable if self.is_ours else peers_python,
            script,
            json.dumps(paths | hardware | {"precision": precision}),
        ]
        self.log = models.work / f"{toolkit}.log"
        if not self.is_ours and not all(
            Path(path, "converted", toolkit).exists() for path in paths["models"]
        ):
            self._start(command)  # converts the models, which is no part of starting up
            self.stop()
        self.start_up = self._start(command)

    def run(self, sources: Sequence[str], targets: Sequence[str]) -> float:
        """Sentences a second, or in training target tokens."""
        request = {"sources": self._sent(self.text.source, sources), "batch_size": self.batch_size}
        if steps := self.workload.training_steps:
            reply = self._ask(
                "train",
                **request,
                targets=self._sent(self.text.target, targets),
                steps=steps,
                warmup_steps=steps // 2,
            )
            return reply["target_tokens"] / reply["seconds"]
        reply = self._ask("translate", **request, beam_size=_BEAM, n_best=_BEAM, steps=self.workload.steps)
        if self.workload.rescorers and not self.is_ours:
            self._rerank(request["sources"], reply)
        self.best = [entries[0] for entries in reply["nbest"]]
        return len(sources) / reply["seconds"]

    @property
    def rate(self) -> float:
        return statistics.median(self.rates)

    def stop(self) -> None:
        if self.process.poll() is None:
            self.process.communicate()

    def _rerank(self, sources: list[Any], reply: dict[str, Any]) -> None:
        """The home-made script that a peer needs: turn its n-best round, score it, and take the mean."""
        pairs = [
            (source, entry)
            for source, entries in zip(sources, reply["nbest"], strict=True)
            for entry in entries
        ]
        for _, entry in pairs:
            entry["tokens"].reverse()
        scored = self._ask(
            "score",
            sources=[s for s, _ in pairs],
            targets=[e["tokens"] for _, e in pairs],
            batch_size=2 * self.batch_size,
        )
        for (_, entry), score in zip(pairs, scored["scores"], strict=True):
            entry["score"] = (entry["score"] + score) / 2
        reply["nbest"] = [sorted(entries, key=lambda entry: -entry["score"]) for entries in reply["nbest"]]
        reply["seconds"] += scored["seconds"]

    def _sent(self, side: Any, lines: Sequence[str]) -> list[Any]:
        return list(lines) if self.is_ours else side.encode(lines)

    def _path(self, models: Models, name: str) -> str:
        checkpoint = models.checkpoint(name)
        if not self.is_ours and not (checkpoint.with_suffix("") / "weights.pt").exists():
            export(checkpoint, checkpoint.with_suffix(""))
        return str(checkpoint if self.is_ours else checkpoint.with_suffix(""))

    def _start(self, command: list[Any]) -> float:
        began = time.perf_counter()
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
            )
        self._reply()
        return time.perf_counter() - began

    def _ask(self, task: str, **fields: Any) -> dict[str, Any]:
        print(json.dumps({"task": task, **fields}), file=self.process.stdin, flush=True)
        reply = self._reply()
        self.peak_memory = max(self.peak_memory, reply["peak_rss_mb"])
        return reply

    def _reply(self) -> dict[str, Any]:
        if not (line := self.process.stdout.readline()):
            raise SystemExit(f"{self.name} failed: see {self.log}")
        return json.loads(line)
