"""One toolkit in one setting: its worker processes, and what was measured on them."""

import statistics
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial

from track import Track
from worker_process import WorkerProcess
from workers.protocol import Ids, Reply, timed

_BEAM = 10
_NEED_A_PROCESS_EACH = "opennmt", "eole"  # the others run several translators in one process


@dataclass(frozen=True)
class Plan:
    translators: int  # batches under way at once
    threads: int  # of each translator
    batch_size: int


class Contestant:
    def __init__(self, name: str, track: Track) -> None:
        """A name is a toolkit, a precision, and any options of `Setup` that are on."""
        self.name, self.track, self.toolkit = name, track, name.split()[0]
        self.is_ours, self.is_exact = self.toolkit == "mmnmt", name.endswith("float32")
        self.plan = Plan(1, track.cores, track.workload.batch_sizes[0])  # the best so far
        self.trial_rate = self.seconds_in_rounds = self.peak_memory = 0.0
        self.rates: list[float] = []  # of the rounds: sentences a second, or in training target tokens
        self.best: dict[int, Reply] = {}  # by row, the best hypothesis in reading order
        if not self.is_ours and not track.workload.training and track.needs_converting(self.toolkit):
            track.prepare(name)  # which is no part of starting up
        count = self.uses_of_cores[0][0] if self.toolkit in _NEED_A_PROCESS_EACH else 1
        began = time.perf_counter()
        self.workers = [track.launch(name) for _ in range(count)]
        for worker in self.workers:
            worker.reply()
        self.start_up = time.perf_counter() - began

    @property
    def uses_of_cores(self) -> list[tuple[int, int]]:
        """The translators and threads that are worth a trial, the most translators first."""
        cores, workload = self.track.cores, self.track.workload
        if workload.training or self.track.device == "cuda" or cores == 1:
            return [(1, cores)]
        if self.toolkit == "marian":  # it never splits a batch over threads
            return [(1 if workload.is_single else cores, 1)]
        if workload.is_single:
            return [(1, 1), (1, cores)]
        return [(cores, 1)] if self.is_ours else [(cores, 1), (1, cores)]  # mmnmt shares them out itself

    @property
    def rate(self) -> float:
        return statistics.median(self.rates)

    @property
    def is_running(self) -> bool:
        return bool(self.workers)

    def warm_up(self, plan: Plan) -> None:
        self._translate(self.track.middle_rows(2 if plan.batch_size == 1 else plan.translators), plan)

    def run_trial(self, plan: Plan) -> None:
        """On a quarter of the sentences, or as many as fill a batch for each translator."""
        rows = self.track.middle_rows(max(len(self.track.sources) // 4, plan.translators * plan.batch_size))
        if (rate := self._translate(rows, plan)) > self.trial_rate:
            self.plan, self.trial_rate = plan, rate
            self._note_memory()

    def run_round(self) -> None:
        whole_text = partial(self._translate, self.track.rows_by_length, self.plan)
        rate, seconds = timed(self._train if self.track.workload.training else whole_text)
        self.rates.append(rate)
        self.seconds_in_rounds += seconds
        self._note_memory()

    def stop(self, keep: int = 0) -> None:
        while len(self.workers) > keep:
            self.workers.pop().stop()

    def _note_memory(self) -> None:
        self.peak_memory = sum(worker.peak_memory for worker in self.workers[: self.plan.translators])

    def _train(self) -> float:
        track = self.track
        sides = {"sources": track.sources, "targets": track.targets}
        if not self.is_ours:
            sides = {key: side.encode(sides[key]) for key, side in zip(sides, track.text, strict=True)}
        training = asdict(track.workload.training)
        reply = self.workers[0].ask("train", **sides, **training, batch_size=self.plan.batch_size)
        return reply["target_tokens"] / reply["seconds"]

    def _translate(self, rows: Sequence[int], plan: Plan) -> float:
        """The rows are dealt out to the processes, and the slowest one's time counts."""
        workers = self.workers[: min(plan.translators, len(rows))]
        shares = [rows[first :: len(workers)] for first in range(len(workers))]
        texts = [[self.track.sources[row] for row in share] for share in shares]
        with ThreadPoolExecutor(len(workers)) as pool:
            replies = list(pool.map(partial(self._search, plan), workers, texts))
        for share, lines, reply in zip(shares, texts, replies, strict=True):
            self.best.update(zip(share, (entries[0] for entries in reply["nbest"]), strict=True))
            if not self.is_ours:
                reply["seconds"] += self._seconds_on_text(lines, reply["nbest"])
        return len(rows) / max(reply["seconds"] for reply in replies)

    def _search(self, plan: Plan, worker: WorkerProcess, lines: list[str]) -> Reply:
        workload = self.track.workload
        sources = lines if self.is_ours else self.track.text.source.encode(lines)
        search = {"beam_size": _BEAM, "n_best": _BEAM, "steps": workload.steps}
        reply = worker.ask("translate", sources=sources, **asdict(plan), **search)
        if workload.rescorers and not self.is_ours:
            _rerank(worker, sources, reply, 2 * plan.batch_size)
        return reply

    def _seconds_on_text(self, lines: list[str], lists: list[list[Reply]]) -> float:
        """What a peer would spend in mmnmt's tokenizers, whose word caches are full on both sides."""
        source, target = self.track.text
        began = time.perf_counter()
        for call in [[line] for line in lines] if self.track.workload.is_single else [lines]:
            source.encode(call)
        for entries in lists:
            for entry in entries:
                target.decode(entry["tokens"])
        return time.perf_counter() - began


def _rerank(worker: WorkerProcess, sources: list[Ids], reply: Reply, batch_size: int) -> None:
    """The home-made script that a peer needs: turn its n-best round, score it, and take the mean."""
    pairs = [
        (source, entry) for source, entries in zip(sources, reply["nbest"], strict=True) for entry in entries
    ]
    for _, entry in pairs:
        entry["tokens"].reverse()
    scored = worker.ask(
        "score", sources=[s for s, _ in pairs], targets=[e["tokens"] for _, e in pairs], batch_size=batch_size
    )
    for (_, entry), score in zip(pairs, scored["scores"], strict=True):
        entry["score"] = (entry["score"] + score) / 2
    reply["nbest"] = [sorted(entries, key=lambda entry: -entry["score"]) for entries in reply["nbest"]]
    reply["seconds"] += scored["seconds"]
