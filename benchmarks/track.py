"""What a workload's contestants share: the models, the text and the hardware."""

import sys
from collections.abc import Sequence
from itertools import cycle, islice
from math import dist
from pathlib import Path
from statistics import fmean

from models import Models
from worker_process import WorkerProcess
from workers.export import export
from workloads import Workload

from mmnmt.checkpoint import load_model


class Track:
    def __init__(
        self, workload: Workload, models: Models, peers_python: Path, device: str, cores: int
    ) -> None:
        self.workload, self.models, self.peers_python = workload, models, peers_python
        self.device, self.cores = device, cores
        self.text = load_model(models.checkpoint(workload.models[0])).text
        pairs = models.pairs(workload.models[0], *(["train"] if workload.training else ["test", "dev"]))
        if workload.training and workload.training.config:
            pairs = self._of_average_lengths(*pairs)
        self.sources, self.targets = (lines[: workload.sentences] for lines in pairs)
        lengths = list(map(len, self.text.source.encode(self.sources)))
        self.rows_by_length = sorted(range(len(lengths)), key=lengths.__getitem__)

    def middle_rows(self, count: int) -> list[int]:
        """Those of middling length. Batches of them are as even as those of the whole text."""
        first = max(0, len(self.sources) - count) // 2
        return self.rows_by_length[first : first + count]

    def launch(self, name: str) -> WorkerProcess:
        toolkit, precision, *options = name.split()
        is_ours = toolkit == "mmnmt"
        setup = {
            "models": [self._path(model, is_ours) for model in self.workload.models],
            "rescorers": [self._path(model, is_ours) for model in self.workload.rescorers],
            "threads": self.cores,
            "device": self.device,
            "precision": precision,
            "only_trains": bool(self.workload.training),
            **dict.fromkeys(options, True),
        }
        python = Path(sys.executable) if is_ours else self.peers_python
        return WorkerProcess(python, toolkit, setup, self.models.work)

    def prepare(self, name: str) -> None:
        """A worker converts or compiles its models when it first starts, and keeps the result."""
        worker = self.launch(name)
        worker.reply()
        worker.stop()

    def needs_converting(self, toolkit: str) -> bool:
        folders = (self.models.checkpoint(own).with_suffix("") for own in self.workload.all_models)
        return not all((folder / "converted" / toolkit).exists() for folder in folders)

    def _path(self, model: str, is_ours: bool) -> str:
        checkpoint = self.models.checkpoint(model)
        if not is_ours and not (checkpoint.with_suffix("") / "weights.pt").exists():
            export(checkpoint, checkpoint.with_suffix(""))
        return str(checkpoint if is_ours else checkpoint.with_suffix(""))

    def _of_average_lengths(self, sources: Sequence[str], targets: Sequence[str]) -> tuple[list[str], ...]:
        """Pairs of one shape. However a toolkit sorts and shuffles them, its batches are the same work."""
        lengths = (
            [len(ids) for ids in side.encode(lines)]
            for side, lines in zip(self.text, (sources, targets), strict=True)
        )
        shapes = list(zip(*lengths, strict=True))
        means = list(map(fmean, zip(*shapes, strict=True)))
        nearest = min(shapes, key=lambda shape: dist(shape, means))
        matching = (row for row, shape in enumerate(shapes) if shape == nearest)
        rows = list(islice(cycle(matching), self.workload.sentences))
        return [sources[row] for row in rows], [targets[row] for row in rows]
