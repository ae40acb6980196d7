"""Time and memory of mmnmt's own commands, from one line to many. See docs/speed.md."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from models import Models

from mmnmt import Translator

# The child's own peak: the figure that `wait4` gives would include this process's.
_MEASURED = (
    "import atexit, sys; from mmnmt.cli.main import main; from workers.protocol import peak_rss_mb; "
    "atexit.register(lambda: print(peak_rss_mb(), file=sys.stderr)); main()"
)


def main() -> None:
    parts = {"commands": commands, "python": python, "models": many_models, "corpus": large_corpus}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, required=True, help="Holds tanaka50k/ and enja-raw/.")
    parser.add_argument("--work", type=Path, default=Path("benchmark-run"), help="For the models.")
    parser.add_argument("--lines", type=int, nargs="+", default=[1, 1000, 100_000])
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=options.work.absolute()) as scratch:
        parts[options.part](
            Models(options.data.absolute(), options.work.absolute()), Path(scratch), options.lines
        )


def commands(models: Models, scratch: Path, sizes: list[int]) -> None:
    for size in sizes:
        source, target = (
            _write(scratch / name, lines) for name, lines in zip("st", _text(models, size), strict=True)
        )
        for decoder, paths in _systems(models).items():
            _measure(
                f"{decoder}, {size}",
                "predict",
                "--fast",
                "--decoder",
                decoder,
                "--models",
                *paths,
                "--input",
                source,
            )
        one = "--models", models.checkpoint("l2r-1"), "--fast"
        _measure(f"score, {size}", "score", *one, "--source", source, "--target", target)
        if size <= 10_000:  # a larger dev set has no use
            _measure(f"tune, {size}", "tune", *one, "--dev", source, target)
        _measure(f"evaluate, {size}", "evaluate", "--reference", target, "--target_lang", "en", target)
        if size > 1:  # one pair teaches no subwords
            _measure(f"prepare, {size}", *_prepare(models, source, target, scratch / f"corpus-{size}"))


def python(models: Models, scratch: Path, sizes: list[int]) -> None:
    for name in "l2r-1", "paper":
        _time(
            f"load {name} and translate a line",
            lambda name=name: Translator.load(models.checkpoint(name), "greedy").translate(["."]),
        )
    for decoder, paths in _systems(models).items():
        for fast in False, True:
            translator = Translator.load(paths, decoder, word_penalty=0.85, fast=fast)
            translator.translate(models.pairs("small", "dev")[0])  # warms up
            for size in sizes:
                sources, targets = _text(models, size)
                label = f"{'fast' if fast else 'float32'}, {size}"
                _time(f"{decoder}, {label}", partial(translator.translate, sources))
                if decoder == "beam":
                    _time(f"score, {label}", partial(translator.score, sources, targets))
                    if size <= 10_000:
                        tuner = Translator(translator.system, translator.decoder)
                        _time(f"tune, {label}", partial(tuner.tune, sources, targets))


def many_models(models: Models, scratch: Path, sizes: list[int]) -> None:
    """Each link loads as a model of its own. A few steps of two full batches reach the peak."""
    paths = [scratch / f"{index}.ckpt" for index in range(32)]
    for index, path in enumerate(paths):
        path.hardlink_to(models.checkpoint("paper" if index < 16 else "paper#17"))
    source = _write(scratch / "source", models.pairs("paper")[0][:128])
    for low in "false", "true":
        options = "--input", source, "--decoder.max_length", 3, "--decoder.low_memory", low
        _measure(f"16 + 16, low_memory {low}", "predict", "--models", *paths, *options)


def large_corpus(models: Models, scratch: Path, sizes: list[int]) -> None:
    """Two raw pairs make one, so that no line repeats and the lengths are the paper's."""
    sides = models.pairs("enja", "train")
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
        _measure(f"prepare, {size}", *_prepare(models, source, target, corpus := scratch / f"corpus-{size}"))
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


def _systems(models: Models) -> dict[str, list[Path]]:
    names = {"ensemble_beam": ["l2r-1", "l2r-2"], "bidirectional_rerank": ["l2r-1", "r2l-1"]}
    decoders = "greedy", "beam", "stochastic_beam", "mbr", *names
    return {decoder: list(map(models.checkpoint, names.get(decoder, ["l2r-1"]))) for decoder in decoders}


def _text(models: Models, size: int) -> list[list[str]]:
    return [list(islice(cycle(lines), size)) for lines in models.pairs("small", "test", "dev", "train")]


def _prepare(models: Models, source: Path, target: Path, out: Path) -> list[object]:
    dev = [models.data / "enja-raw" / f"dev.{code}" for code in ("ja", "en")]
    return [
        "prepare",
        "--source_lang",
        "ja",
        "--target_lang",
        "en",
        "--train",
        source,
        target,
        "--dev",
        *dev,
        "--out",
        out,
    ]


def _write(path: Path, lines: Iterable[str]) -> Path:
    with path.open("w", encoding="utf-8") as stream:
        stream.writelines(line + "\n" for line in lines)
    return path


def _measure(label: str, *arguments: object) -> None:
    command, before = [sys.executable, "-c", _MEASURED, *map(str, arguments)], os.times()
    run = subprocess.run(
        command, cwd=Path(__file__).parent, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    if run.returncode:
        raise SystemExit(run.stderr)
    *_, user, system, seconds = (now - then for now, then in zip(os.times(), before, strict=True))
    print(
        f"{label:<36}{seconds:8.1f} s{user + system:8.1f} core-s{float(run.stderr.split()[-1]):8.0f} MB",
        flush=True,
    )


def _time(label: str, work: Callable[[], object]) -> None:
    began = time.perf_counter()
    work()
    print(f"{label:<40}{time.perf_counter() - began:8.3f} s", flush=True)


if __name__ == "__main__":
    main()
