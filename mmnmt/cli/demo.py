"""mmnmt demo"""

import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from mmnmt.cli.parsing import command_parser, normalized
from mmnmt.demo.corpus import write_corpus
from mmnmt.errors import UserError
from mmnmt.evaluation.scores import Evaluator
from mmnmt.text.lines import read_lines

_MARK = ".mmnmt-demo"
_SHOWN = 6


def run(arguments: list[str]) -> None:
    parser = command_parser("demo")
    parser.add_argument("--out", type=Path, default=Path("demo-run"), help="The folder to work in.")
    out = parser.parse_args(normalized(arguments)).out
    if out.exists() and any(out.iterdir()) and not (out / _MARK).exists():
        raise UserError(f"{out} holds other files: name a new folder with --out")
    write_corpus(out / "text")
    (out / _MARK).touch()

    pairs = "--train text/train.ja text/train.en --dev text/dev.ja text/dev.en"
    _side_by_side(
        out, f"prepare --source_lang ja --target_lang en {pairs} --vocab_size 1000 --out corpus --overwrite"
    )
    fit = "fit --config demo --data.dir corpus --trainer.enable_progress_bar false --overwrite"
    _side_by_side(
        out,
        f"{fit} --model.direction l2r --seed_everything 1 --trainer.default_root_dir l2r",
        f"{fit} --model.direction r2l --seed_everything 2 --trainer.default_root_dir r2l",
    )
    _side_by_side(
        out, "tune --models l2r/best.ckpt r2l/best.ckpt --dev text/dev.ja text/dev.en --out system.yaml"
    )
    systems = {
        "l2r": "--ckpt_path l2r/best.ckpt",
        "r2l": "--ckpt_path r2l/best.ckpt",
        "reranked": "--config system.yaml",
    }
    _side_by_side(
        out,
        *(f"predict {system} --input text/test.ja --output {name}.en" for name, system in systems.items()),
    )

    sources, references = (list(read_lines(out / "text" / name)) for name in ("test.ja", "test.en"))
    outputs = {name: list(read_lines(out / f"{name}.en")) for name in systems}
    print("\nReranked translations of synthetic, model-written hospital sentences:\n")
    for source, translation in zip(sources[:_SHOWN], outputs["reranked"], strict=False):
        print(f"  {source}\n    {translation}")
    evaluator = Evaluator(references, "en")
    print(f"\nBLEU on {len(sources)} test sentences:\n")
    for name, lines in outputs.items():
        print(f"  {name:<10}{evaluator.score(lines).bleu:5.1f}")


def _side_by_side(folder: Path, *commands: str) -> None:
    """Show and run the commands that a user would type."""
    threads = {"OMP_NUM_THREADS": str(max(1, min(4, (os.cpu_count() or 1) // len(commands))))}
    processes: Sequence[subprocess.Popen[bytes]] = []
    try:
        for command in commands:
            print(f"$ mmnmt {command}", file=sys.stderr)
            line = [sys.executable, "-m", "mmnmt", *shlex.split(command)]
            processes = [
                *processes,
                subprocess.Popen(line, cwd=folder, env=os.environ | threads, stdout=sys.stderr),
            ]
        if any([process.wait() for process in processes]):  # noqa: C419
            raise UserError("the demo stopped at the command above")
    finally:
        for process in processes:
            process.terminate()
