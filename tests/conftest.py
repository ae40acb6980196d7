import csv
import os
import random
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from mmnmt.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
os.environ |= {"OMP_NUM_THREADS": "1", "WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
torch.set_num_threads(1)

MMNMT = [sys.executable, "-m", "mmnmt"]
TINY_CONFIG = Path(__file__).parent / "tiny.yaml"
TRANSFORMER_CONFIG = TINY_CONFIG.with_name("tiny_transformer.yaml")
PHRASES = {
    "who": {
        "私は": "I have",
        "母は": "My mother has",
        "父は": "My father has",
        "田中さんは": "Mr. Tanaka has",
    },
    "when": {"": "", "今日": " today", "今夜": " tonight", "また": " again"},
    "what": {
        "熱": "a fever",
        "頭痛": "a headache",
        "咳": "a cough",
        "痛み": "some pain",
        "傷": "a small cut",
    },
}


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def lines(self):
        assert self.status == 0, self.err
        return self.out.split("\n")[:-1]

    def refused(self, *phrases):
        """One line that holds the phrases, and a failing status."""
        (message,) = [line for line in self.err.splitlines() if line.startswith("mmnmt: error")]
        assert self.status and "Traceback" not in self.err and self.err.endswith(message + "\n")
        assert all(str(phrase) in message for phrase in phrases), message


@pytest.fixture
def mmnmt(capfd):
    """Runs a command line in this process."""

    def run(*arguments):
        capfd.readouterr()
        status = main.run([str(argument) for argument in arguments])
        return Outcome(status, *capfd.readouterr())

    return run


def write_lines(path, lines):
    path.write_bytes("".join(line + "\n" for line in lines).encode())
    return path


def piped(content):
    """What the shell's `<(...)` gives, for content that fits a pipe's buffer."""
    reader, writer = os.pipe()
    os.write(writer, content if isinstance(content, bytes) else content.encode())
    os.close(writer)
    return Path(f"/dev/fd/{reader}")


def tiny_fit(corpus, folder, *more):
    """The arguments for a model that learns the tiny corpus in about a second."""
    return ["fit", "--config", TINY_CONFIG, "--data.dir", corpus, "--trainer.default_root_dir", folder, *more]


@dataclass
class Run:
    folder: Path

    def __getattr__(self, name):
        """`run.dev_ja` is the file dev.ja, and `run.l2r` a checkpoint."""
        return self.folder / name / "best.ckpt" if "2" in name[:2] else self.folder / name.replace("_", ".")

    def prepare(self, out, *more):
        """`--train` or `--dev` among `more` takes the place of the run's own."""
        own = {"--train": [self.train_ja, self.train_en], "--dev": [self.dev_ja, self.dev_en]}
        pairs = [word for option, files in own.items() if option not in more for word in (option, *files)]
        return ["prepare", "--source_lang", "ja", "--target_lang", "en", *pairs, "--out", out, *more]


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """A tiny corpus, with two l2r models and an r2l one trained through the command line."""
    run = Run(tmp_path_factory.mktemp("run"))
    draws = random.Random(0)
    for split, size in ("train", 300), ("dev", 21):
        slots = [[draws.choice(list(options.items())) for options in PHRASES.values()] for _ in range(size)]
        write_lines(
            run.folder / f"{split}.ja",
            [f"{who[0]}{when[0]}{what[0]}があります。" for who, when, what in slots],
        )
        write_lines(
            run.folder / f"{split}.en", [f"{who[1]} {what[1]}{when[1]}." for who, when, what in slots]
        )
    commands = [run.prepare(run.corpus)]
    for seed, name in enumerate(["l2r", "l2rb", "r2l"]):
        commands.append(
            tiny_fit(run.corpus, run.folder / name, "--model.direction", name[:3], "--seed_everything", seed)
        )
    for command in commands:
        assert main.run([str(word) for word in command]) == 0
    return run


@pytest.fixture(scope="session")
def transformer(run):
    """An r2l checkpoint on the same corpus."""
    options = ["--config", TRANSFORMER_CONFIG, "--model.direction", "r2l", "--seed_everything", 0]
    assert main.run(list(map(str, tiny_fit(run.corpus, run.folder / "transformer", *options)))) == 0
    return run.folder / "transformer" / "best.ckpt"


def start(*arguments, launcher=MMNMT, **options):
    """A real process, in a group of its own."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.PIPE}
    return subprocess.Popen(
        [*launcher, *map(str, arguments)], text=True, start_new_session=True, **pipes | options
    )


def finish(process, given=None):
    try:
        out, err = process.communicate(given, timeout=200)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    return Outcome(process.returncode, out, err)


def weights(path):
    return dict(torch.load(path, weights_only=True)["state_dict"])


def logged(folder, column):
    with (folder / "logs/version_0/metrics.csv").open() as stream:
        return [float(row[column]) for row in csv.DictReader(stream) if row[column]]
