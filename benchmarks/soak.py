"""Kill a training run at random moments, resume it each time, and compare it with an unbroken run."""

import argparse
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from demo_corpus import prepare_demo

from mmnmt.checkpoint import load_model, read_checkpoint

# Saves come every few updates, so that many kills fall inside one.
_OPTIONS = """--config demo --model.network.embedding_size 32 --model.network.hidden_size 32
    --seed_everything 1 --trainer.max_epochs 30 --trainer.enable_progress_bar false
    --checkpoints.every_minutes 0.001 --ckpt_path last"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    draws = random.Random(options.seed)
    with TemporaryDirectory() as name:
        folder = Path(name)
        prepare_demo(folder)

        def fit(run: str) -> subprocess.Popen[str]:
            places = ["--data.dir", folder / "corpus", "--trainer.default_root_dir", folder / run]
            command = [sys.executable, "-m", "mmnmt", "fit", *_OPTIONS.split(), *places]
            return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)

        began, process = time.monotonic(), fit("whole")
        _wait_for_training(process)
        start_up = time.monotonic() - began
        process.communicate()
        training = time.monotonic() - began - start_up

        sent, steps, drafts = Counter[str](), set(), 0
        for _ in range(options.kills):
            process, number = fit("broken"), draws.choice([signal.SIGKILL, signal.SIGTERM])
            if draws.random() < 0.15:
                time.sleep(draws.uniform(0, start_up))
            else:
                _wait_for_training(process)
                time.sleep(draws.uniform(0, 1.5 * training / options.kills + start_up / 4))
            process.send_signal(number)
            errors = process.communicate()[1]
            if not process.returncode or "Traceback" in errors:
                raise SystemExit(f"{number.name} gave status {process.returncode}:\n{errors}")
            sent[number.name] += 1
            drafts += any(folder.glob("broken/.*.partial"))
            for path in folder.glob("broken/*.ckpt"):
                load_model(path)  # raises if it is unreadable
                steps.add(read_checkpoint(path, mapped=False)["global_step"])
        fit("broken").communicate()

        for checkpoint in "last.ckpt", "best.ckpt":
            whole, broken = (read_checkpoint(folder / run / checkpoint) for run in ("whole", "broken"))
            torch.testing.assert_close(broken["state_dict"], whole["state_dict"], atol=0, rtol=0)
            assert broken["mmnmt"]["word_penalty"] == whole["mmnmt"]["word_penalty"]
        print(f"Sent {dict(sent)}. {drafts} left a half-written draft.")
        print(f"The checkpoints, at {len(steps)} different steps up to {max(steps)}, were all readable.")
        print(f"After {whole['global_step']} steps the weights equal the unbroken run's bit for bit.")


def _wait_for_training(process: subprocess.Popen[str]) -> None:
    next(line for line in process.stderr if line.startswith("mmnmt: training"))


if __name__ == "__main__":
    main()
