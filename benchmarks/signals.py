"""Signal two-process `predict` and `fit` at random moments, and check how each ends. Needs `pgrep`."""

import argparse
import os
import random
import signal
import statistics
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from demo_corpus import prepare_demo

from mmnmt.checkpoint import load_model

_TWO = "--trainer.devices 2 --trainer.accelerator cpu --trainer.enable_progress_bar false"
_FIT = """fit --config demo --model.network.embedding_size 32 --model.network.hidden_size 32
    --seed_everything 1 --data.dir corpus --trainer.max_epochs 2 --checkpoints.average_last 2
    --trainer.default_root_dir"""
_PREDICT = "predict --models model/best.ckpt --input test.ja --output out/text --window"
_COMMANDS = {"fit": [_FIT + " {}"], "predict": [f"{_PREDICT} 5", f"{_PREDICT} 50"]}
_EARLIER = "an earlier output\n"
_PYTHON_START = 0.3  # seconds in which Python has not yet handed over to mmnmt
_PATIENCE = 10  # seconds


class Run:
    """One command, in a process group of its own."""

    def __init__(self, command: str, folder: Path) -> None:
        self.log, self.output = folder / "log", folder / "out/text"
        self.output.parent.mkdir(exist_ok=True)
        self.output.write_text(_EARLIER)
        with self.log.open("w") as log:
            words = [sys.executable, "-m", "mmnmt", *command.split(), *_TWO.split()]
            self.process = subprocess.Popen(words, cwd=folder, stderr=log, start_new_session=True)
        self.began = time.monotonic()

    def phase(self) -> str:
        said = self.log.read_text()
        if "epoch 2 of 2" in said:
            return "averaging and tuning"
        if "mmnmt: training" in said:
            return "training and validation"
        if any(path.name != "text" for path in self.output.parent.iterdir()):
            return "decoding"
        return "start-up" if self.output.read_text() == _EARLIER else "done"

    def timetable(self) -> dict[str, float]:
        """How long each phase takes when no signal comes."""
        seconds = Counter[str]()
        while self.process.poll() is None:
            before, phase = time.monotonic(), self.phase()
            time.sleep(0.02)
            seconds[phase] += time.monotonic() - before
        assert self.process.returncode == 0, self.log.read_text()
        return {phase: length for phase, length in seconds.items() if phase != "done"}

    def members(self) -> list[int]:
        found = subprocess.run(["pgrep", "-g", str(self.process.pid)], capture_output=True).stdout
        return list(map(int, found.split()))

    def signal(self, number: int, target: str, phase: str, delay: float) -> tuple[float, list[str]] | None:
        """The seconds that it took to end, and what was wrong. None if it had done its work before."""
        first = self.process
        while self.phase() != phase and first.poll() is None:
            time.sleep(0.02)
        while target == "second" and len(self.members()) < 2 and first.poll() is None:
            time.sleep(0.02)
        time.sleep(max(delay, self.began + _PYTHON_START - time.monotonic()))
        others = [member for member in self.members() if member != first.pid]
        self.phase_hit, sent = self.phase(), time.monotonic()
        with suppress(ProcessLookupError, IndexError):
            os.kill(
                others[0] if target == "second" else -first.pid if target == "group" else first.pid, number
            )
        with suppress(subprocess.TimeoutExpired):
            first.wait(_PATIENCE)
        seconds, strays = time.monotonic() - sent, self.members()
        if strays:
            os.killpg(first.pid, signal.SIGKILL)
        first.wait()
        lines = self.log.read_text().splitlines()
        if self.phase_hit == "done" or (first.returncode == 0 and seconds < 1):
            return None
        endings = [
            line
            for line in lines
            if line.startswith(("mmnmt: interrupted", "mmnmt: stopped", "mmnmt: error"))
        ]
        checks = {
            f"status {first.returncode}": first.returncode == 128 + number,
            "a process was left": not strays,
            "not one message": len(endings) == 1 and "error" not in endings[0],
            "foreign output": all(line.startswith("mmnmt: ") for line in lines),
            "the output changed": self.output.read_text() == _EARLIER,
            "a draft was left": len(list(self.output.parent.iterdir())) == 1,
        }
        return seconds, [fault for fault, is_met in checks.items() if not is_met]


def try_signals(name: str, folder: Path, count: int, draws: random.Random) -> int:
    """Gives the number of signals that ended badly. `{}` in a command is filled with a new name."""
    commands = _COMMANDS[name]
    timetables = [Run(command.format("whole"), folder).timetable() for command in commands]
    kinds = list(product([signal.SIGTERM, signal.SIGINT], ["group", "first", "second"]))
    times, phases, failures, attempt = list[float](), Counter[str](), 0, 0
    while len(times) < count:
        attempt += 1
        number, target = kinds[len(times) % len(kinds)]
        command, timetable = draws.choice(list(zip(commands, timetables, strict=True)))
        phase = draws.choice(list(timetable))
        # The second process is there for about half of the start-up.
        length = timetable[phase] / (2 if (phase, target) == ("start-up", "second") else 1)
        run = Run(command.format(f"run-{attempt}"), folder)
        if outcome := run.signal(number, target, phase, draws.uniform(0, length)):
            seconds, faults = outcome
            for path in folder.glob(f"run-{attempt}/*.ckpt"):
                load_model(path)  # raises if it is unreadable
            times.append(seconds)
            phases[run.phase_hit] += 1
            failures += bool(faults)
            verdict = f"{', '.join(faults)}\n{run.log.read_text()}" if faults else "well"
            print(
                f"{name}: {number.name} to the {target} in {run.phase_hit}: {seconds:.1f} s, {verdict}",
                flush=True,
            )
    print(f"{name}: {count - failures} of {count} ended well, in {dict(phases)}.")
    print(
        f"{name}: ending took {statistics.median(times):.1f} s at the median, and {max(times):.1f} s at most."
    )
    print(f"{name}: {attempt - count} more signals came when the work was done, and were drawn again.")
    return failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--signals", type=int, default=30, help="For each command.")
    parser.add_argument("--commands", nargs="+", choices=_COMMANDS, default=list(_COMMANDS))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    draws = random.Random(options.seed)
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        prepare_demo(folder)
        Run(f"{_FIT} model", folder).timetable()
        failures = sum(try_signals(name, folder, options.signals, draws) for name in options.commands)
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
