"""How the driver talks to a worker: a setup argument, then one JSON line each way for every request.

Needs only the standard library, since workers run in different environments.
"""

import json
import os
import resource
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

Ids = list[int]  # a sentence, without BOS and EOS. mmnmt's worker is sent the text instead
Reply = dict[str, Any]
Result = TypeVar("Result")
Source = TypeVar("Source")


@dataclass(frozen=True)
class Setup:
    models: list[str]  # several make an ensemble
    rescorers: list[str] = field(default_factory=list)
    threads: int = 2
    device: Literal["cpu", "cuda"] = "cpu"
    # mmnmt alone has the last two: its --fast, and training as the config says.
    precision: Literal["float32", "bfloat16", "int8", "fast", "shipped"] = "float32"
    compile: bool = False  # mmnmt's
    vmap: bool = False  # CTranslate2's shortlist
    only_trains: bool = False  # so no translator is loaded


@dataclass(frozen=True)
class Translate:
    """Answered with `nbest`: for each source, its hypotheses' `tokens` and `score`, best first."""

    sources: list[Ids]
    beam_size: int = 10
    n_best: int = 10
    batch_size: int = 32  # with 1, each sentence is a call of its own
    translators: int = 1  # batches under way at once. A peer that has no such option gets a process for each
    threads: int = 1  # of each translator
    steps: int | None = None  # exactly this many decoder steps, for models that never learnt to stop

    def calls(self, sources: list[Source]) -> list[list[Source]]:
        """Given all the sentences at once, a toolkit would decode one on each core."""
        return [sources] if self.batch_size > 1 else [[source] for source in sources]


@dataclass(frozen=True)
class Score:
    """Answered with `scores`: each target's log-probability, EOS included."""

    sources: list[Ids]
    targets: list[Ids]
    batch_size: int = 64


@dataclass(frozen=True)
class Train:
    """Answered with the `target_tokens` of the steps after the warm-up, EOS included."""

    sources: list[Ids]
    targets: list[Ids]
    batch_size: int = 64
    warmup_steps: int = 3
    steps: int = 20
    config: str | None = None  # mmnmt's for this Transformer. An LSTM has the paper's recipe

    def __post_init__(self) -> None:
        if self.warmup_steps < 1:
            raise ValueError("a warm-up step is needed, to keep loading the corpus off the clock")


_REQUESTS = {"translate": Translate, "score": Score, "train": Train}


def serve(start: Callable[[Setup], object]) -> None:
    """Answer each request by the worker's method of that name, whose reply must hold `seconds`.

    A failure ends the process with a traceback, so that it cannot pass for a measurement.
    """
    # C++ libraries print too, so the descriptor is diverted and not only `sys.stdout`.
    with os.fdopen(os.dup(1), "w") as replies:
        os.dup2(2, 1)
        worker = start(Setup(**json.loads(sys.argv[1])))
        print(json.dumps({"ready": True}), file=replies, flush=True)
        for line in sys.stdin:
            fields = json.loads(line)
            task = fields.pop("task")
            reply = getattr(worker, task)(_REQUESTS[task](**fields))
            print(json.dumps({"peak_rss_mb": peak_rss_mb(), **reply}), file=replies, flush=True)


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def peak_rss_mb(process: int | Literal["self"] = "self") -> float:
    """The most memory that the process has held since it started. Without Linux, only our own."""
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    # On Linux, `getrusage` would count the peak of the process that started this one.
    status = Path(f"/proc/{process}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 2**10
