"""The driver's end of `workers/protocol.py`."""

import json
import subprocess
from pathlib import Path
from typing import Any

from workers.protocol import Reply


class WorkerProcess:
    def __init__(self, python: Path, toolkit: str, setup: dict[str, Any], log_folder: Path) -> None:
        """Returns at once, so that several can start together. The first reply says that it is ready."""
        self.toolkit, self.log = toolkit, log_folder / f"{toolkit}.log"
        self.peak_memory = 0.0
        command = [python, Path(__file__).parent / "workers" / f"{toolkit}_worker.py", json.dumps(setup)]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
            )

    def ask(self, task: str, **fields: Any) -> Reply:
        print(json.dumps({"task": task, **fields}), file=self.process.stdin, flush=True)
        reply = self.reply()
        self.peak_memory = max(self.peak_memory, reply["peak_rss_mb"])
        return reply

    def reply(self) -> Reply:
        if not (line := self.process.stdout.readline()):
            raise SystemExit(f"{self.toolkit} failed: see {self.log}")
        return json.loads(line)

    def stop(self) -> None:
        """It has nothing to save, and unloading torch takes a second."""
        self.process.kill()
        self.process.communicate()
