"""Time and peak memory of mmnmt's commands and its Python interface, from one line to many.

The text is tanaka50k with `quick` models, or else --text with --model. Where it runs out it starts again with
the lap's number before each line. So no line comes twice unless the text has it twice, but the words do,
which spares the tokenizers' caches the new words of a longer text. Each figure has a process of its own.
The commands that read no lines (import, average) and `experiment` are not timed. See docs/speed.md.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from models import Models
from workers.protocol import peak_rss_mb

from mmnmt import Translator
from mmnmt.checkpoint import read_checkpoint, read_text_pipeline, write_checkpoint
from mmnmt.decoding import Hypothesis, Source
from mmnmt.evaluation.scores import Evaluator
from mmnmt.text.lines import read_lines

# The child's own peak: the figure that `wait4` gives would include this process's.
_MEASURED = (
    "import atexit, sys; from mmnmt.cli.main import main; from workers.protocol import peak_rss_mb; "
    "atexit.register(lambda: print(peak_rss_mb(), file=sys.stderr)); main()"
)
_DECODERS = {  # and their models
    "greedy": ["l2r"],
    "beam": ["l2r"],
    "stochastic_beam": ["l2r"],
    "mbr": ["l2r"],
    "ensemble_beam": ["l2r", "l2r#2"],
    "bidirectional_rerank": ["l2r", "r2l"],
}
_SYSTEMS = _DECODERS | {"score": ["l2r"], "tune": ["l2r"], "rerank": ["r2l"]}  # rerank is given l2r's 10-best
_PYTHON_ROWS = [*_SYSTEMS, "evaluate", "significance"]
_COMMAND_ROWS = [*_PYTHON_ROWS, "prepare", "fit", "validate"]
_WARM_UP_LINES = 100  # the text's last, which are never timed
_SINGLE_CALLS = 20  # one line in Python is the mean of this many, each on another line


@dataclass(frozen=True)
class Workload:
    models: Models
    scratch: Path
    imported: Path | None
    text: Sequence[Path] | None
    compile: bool

    def checkpoint(self, name: str) -> Path:
        """An imported model's partners are copies. Its `r2l` only scores, at the cost of a real one."""
        if not self.imported:
            return self.models.checkpoint(name)
        path = self.imported if name == "l2r" else self.scratch / f"{name}.ckpt"
        if not path.exists():
            checkpoint = read_checkpoint(self.imported)
            checkpoint["mmnmt"]["direction"] = name.partition("#")[0]
            write_checkpoint(checkpoint, path)
        return path

    def lines(self, size: int | None) -> list[list[str]]:
        """Sources and references. With no size, those for warming up."""
        sides = map(read_lines, self.text) if self.text else self.models.pairs("l2r", "test", "dev", "train")
        return [
            _in_laps(lines[:-_WARM_UP_LINES], size) if size else lines[-_WARM_UP_LINES:]
            for lines in map(list, sides)
        ]

    def files(self, size: int | None) -> list[Path]:
        sides = zip(("source", "reference"), self.lines(size), strict=True)
        return [_write(self.scratch / f"{name}-{size}", lines) for name, lines in sides]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["commands", "python", "models", "corpus"])
    parser.add_argument("--data", type=_absolute, help="Holds tanaka50k/ and enja-raw/.")
    parser.add_argument("--work", type=_absolute, default="benchmark-run", help="For the models.")
    parser.add_argument("--lines", type=int, nargs="+", default=[1, 1000, 100_000])
    parser.add_argument("--rows", nargs="+", choices=_COMMAND_ROWS, help="By default all.")
    parser.add_argument("--modes", nargs="+", choices=["fast", "float32"], default=["fast"])
    parser.add_argument("--compile", action="store_true", help="Building the code is not timed.")
    parser.add_argument("--model", type=_absolute, help="An imported checkpoint, in place of `quick` models.")
    parser.add_argument("--text", type=_absolute, nargs=2, metavar=("SOURCE", "REFERENCE"), help="For it.")
    options = parser.parse_args()
    rows = {"commands": _COMMAND_ROWS, "python": _PYTHON_ROWS}.get(options.part, [])
    if not options.data and not (rows and options.model and options.text):
        parser.error("give --data, or for commands and python both --model and --text")
    if lacking := set(options.rows or ()) - set(rows):
        parser.error(f"{options.part} has no row {', '.join(lacking)}")
    if any(len(list(read_lines(path))) <= _WARM_UP_LINES for path in options.text or ()):
        parser.error(f"--text needs more than {_WARM_UP_LINES} lines")
    options.work.mkdir(parents=True, exist_ok=True)
    models = Models(options.data, options.work)
    with TemporaryDirectory(dir=options.work) as scratch:
        if not rows:
            (many_models if options.part == "models" else large_corpus)(models, Path(scratch))
            return
        workload = Workload(models, Path(scratch), options.model, options.text, options.compile)
        time_row = time_command if options.part == "commands" else time_python
        for size, row in product(options.lines, options.rows or rows):
            for mode in options.modes if row in _SYSTEMS else [None]:
                time_row(", ".join(filter(None, [row, mode, str(size)])), workload, row, size, mode == "fast")


def time_command(label: str, workload: Workload, row: str, size: int, fast: bool) -> None:
    """Start-up is included."""
    if row == "prepare" and size == 1:  # one pair teaches no subwords
        return
    if workload.compile and row in _SYSTEMS:
        _run(*_command(workload, row, 2, fast))
    _measure(label, *_command(workload, row, size, fast))


def _command(workload: Workload, row: str, size: int, fast: bool) -> list[object]:
    """Its arguments, once the files that they name are made."""
    source, reference = workload.files(size)
    scratch, l2r = workload.scratch, workload.checkpoint("l2r")
    if row in _SYSTEMS:
        speed = "--fast", fast, "--compile", workload.compile
        system = "--models", *map(workload.checkpoint, _SYSTEMS[row]), *speed
        if row == "score":
            return [row, *system, "--source", source, "--target", reference]
        if row == "tune":
            return [row, *system, "--dev", source, reference]
        if row == "rerank":
            nbest = scratch / "nbest"
            _run("predict", "--models", l2r, *speed, "--input", source, "--n_best", 10, "--output", nbest)
            return [row, *system, "--source", source, "--nbest", nbest]
        return ["predict", *system, "--decoder", row, "--input", source]
    text = read_text_pipeline(l2r)
    language = "--target_lang", text.target.language, "--pretokenized", text.pretokenized
    if row in ("evaluate", "significance"):
        outputs = [
            _write(scratch / f"output-{n}", own) for n, own in enumerate(_outputs(read_lines(reference)))
        ]
        scored = [*outputs, "--significance", True] if row == "significance" else outputs[:1]
        return ["evaluate", *scored, "--reference", reference, *language]
    corpus, (train, dev) = scratch / "corpus", ([source, reference], workload.files(None))
    if row == "validate":
        train, dev = dev, train
    prepare = ["prepare", "--source_lang", text.source.language, *language, "--train", *train, "--dev", *dev]
    prepare += ["--out", corpus, "--overwrite", True]
    if row == "prepare":
        return prepare
    _run(*prepare, "--text_from", l2r)
    data = "--data.dir", corpus, "--trainer.default_root_dir", scratch / "run"
    if row == "validate":
        return [row, *data, "--ckpt_path", l2r]
    recipe = ["finetune", "--finetune_from", l2r] if workload.imported else ["quick"]
    one_epoch = "--trainer.max_epochs 1 --length_ratio.target null --overwrite true"
    return [row, "--config", *recipe, *data, *one_epoch.split()]


def time_python(label: str, workload: Workload, row: str, size: int, fast: bool) -> None:
    """Loading and warming up are not timed, but count towards the peak."""
    for name in "l2r", *_SYSTEMS.get(row, ()):
        workload.checkpoint(name)  # making one must not count towards it
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        _print_row(label, *process.submit(_time_calls, workload, row, size, fast).result())


def _time_calls(workload: Workload, row: str, size: int, fast: bool) -> tuple[float, float, float]:
    call_on = _python_call(workload, row, fast)
    call_on(*workload.lines(None))()
    if size == 1:
        calls = [call_on([s], [r]) for s, r in zip(*workload.lines(_SINGLE_CALLS), strict=True)]
    else:
        calls = [call_on(*workload.lines(size))]
    began, used = time.perf_counter(), time.process_time()
    for call in calls:
        call()
    return (
        (time.perf_counter() - began) / len(calls),
        (time.process_time() - used) / len(calls),
        peak_rss_mb(),
    )


def _python_call(workload: Workload, row: str, fast: bool) -> Callable[..., Callable[[], object]]:
    """From sources and references to the call to time, with its input ready."""
    load = partial(Translator.load, fast=fast, compile=workload.compile)
    if row not in _SYSTEMS:
        target = read_text_pipeline(workload.checkpoint("l2r")).target

        def evaluate(references: list[str], outputs: list[list[str]]) -> object:
            evaluator = Evaluator([references], target.language, target.pretokenized)
            return evaluator.compare(outputs) if row == "significance" else evaluator.score(outputs[0])

        return lambda _, references: partial(evaluate, references, _outputs(references))
    translator = load(map(workload.checkpoint, _SYSTEMS[row]), row if row in _DECODERS else None)
    if row in _DECODERS:
        return lambda sources, _: partial(translator.translate, sources)
    if row != "rerank":
        return lambda *pairs: partial(getattr(translator, row), *pairs)
    proposer, scorer = load(workload.checkpoint("l2r")), translator.scorer()

    def rerank_on(sources: list[str], _: list[str]) -> Callable[[], object]:
        lists = ([Hypothesis(own.text) for own in found] for found in proposer.n_best(sources, 10))
        return partial(scorer.decode, list(map(Source, sources, range(len(sources)), lists)), 1)

    return rerank_on


def many_models(models: Models, scratch: Path) -> None:
    """Each link loads as a model of its own. A few steps of two full batches reach the peak."""
    paths = [scratch / f"{index}.ckpt" for index in range(32)]
    for index, path in enumerate(paths):
        path.hardlink_to(models.checkpoint("paper" if index < 16 else "paper#17"))
    source = _write(scratch / "source", models.pairs("paper")[0][:128])
    for low in "false", "true":
        options = "--input", source, "--decoder.max_length", 3, "--decoder.low_memory", low
        _measure(f"16 + 16, low_memory {low}", "predict", "--models", *paths, *options)


def large_corpus(models: Models, scratch: Path) -> None:
    """Two raw pairs make one, so that no line repeats and the lengths are the paper's."""
    sides = models.pairs("enja", "train")
    dev = [models.data / "enja-raw" / f"dev.{code}" for code in ("ja", "en")]
    for size in 240_000, 2_400_000:
        source, target = (
            _write(
                scratch / name,
                (
                    f"{lines[row % len(lines)]} {lines[(row * 7 + row // len(lines)) % len(lines)]}"
                    for row in range(size)
                ),
            )
            for name, lines in zip("st", sides, strict=True)
        )
        files = "--train", source, target, "--dev", *dev, "--out", (corpus := scratch / f"corpus-{size}")
        _measure(f"prepare, {size}", "prepare", "--source_lang", "ja", "--target_lang", "en", *files)
        steps = (
            "--trainer.max_steps 3 --trainer.limit_val_batches 0 --length_ratio.target null --overwrite true"
        )
        _measure(
            f"fit, 3 steps, {size}",
            "fit",
            "--data.dir",
            corpus,
            "--trainer.default_root_dir",
            scratch,
            *steps.split(),
        )


def _in_laps(lines: Sequence[str], size: int) -> list[str]:
    places = (divmod(index, len(lines)) for index in range(size))
    return [f"{lap} {lines[row]}" if lap else lines[row] for lap, row in places]


def _outputs(references: Iterable[str]) -> list[list[str]]:
    """Two systems' translations to evaluate: the references without every 16th character, or every 17th."""
    lines = list(references)
    return [[re.sub(f"(.{{{kept}}}).", r"\1", line) for line in lines] for kept in (15, 16)]


def _absolute(path: str) -> Path:
    return Path(path).absolute()


def _write(path: Path, lines: Iterable[str]) -> Path:
    with path.open("w", encoding="utf-8") as stream:
        stream.writelines(line + "\n" for line in lines)
    return path


def _run(*arguments: object) -> float:
    """A command's peak memory."""
    command = [sys.executable, "-c", _MEASURED, *map(str, arguments)]
    run = subprocess.run(
        command, cwd=Path(__file__).parent, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    if run.returncode:
        raise SystemExit(run.stderr)
    return float(run.stderr.split()[-1])


def _measure(label: str, *arguments: object) -> None:
    before, peak = os.times(), _run(*arguments)
    *_, user, system, seconds = (now - then for now, then in zip(os.times(), before, strict=True))
    _print_row(label, seconds, user + system, peak)


def _print_row(label: str, seconds: float, core_seconds: float, peak: float) -> None:
    print(f"{label:<40}{seconds:10.4f} s{core_seconds:10.4f} core-s{peak:8.0f} MiB", flush=True)


if __name__ == "__main__":
    main()
