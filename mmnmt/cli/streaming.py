"""Runs a command's windows of lines through a translator, and writes the results in order."""

import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

from tqdm import tqdm

from mmnmt.cli.launcher import is_first_process, require_whole_group
from mmnmt.cli.parsing import instantiate
from mmnmt.cli.system_options import Loaded
from mmnmt.errors import UserError
from mmnmt.files import write_output
from mmnmt.prediction import Prediction

Item = TypeVar("Item")


def stream(
    loaded: Loaded,
    windows: Iterator[list[Item]],
    decode: Callable[[list[Item]], Iterable[str]],
    output: Path | None,
    total: int | None,
    show_progress: bool = True,
) -> None:
    """`decode` gives a window's output lines."""
    hidden = not (show_progress and is_first_process() and loaded.trainer.get("enable_progress_bar", True))
    with _sink(output) as write, tqdm(total=total, unit=" lines", disable=hidden or None) as bar:

        def decode_window(window: list[Item]) -> str:
            text = "".join(line + "\n" for line in decode(window))
            bar.update(len(window))
            return text

        prediction = Prediction(windows, decode_window, write)
        if loaded.trainer:
            _predict_under_lightning(loaded, prediction)
        else:  # importing Lightning would double the time to a first answer
            require_whole_group(1)
            while not prediction.has_ended:
                prediction.predict_step()


def _predict_under_lightning(loaded: Loaded, prediction: Prediction[Any]) -> None:
    from lightning import Trainer

    from mmnmt.cli.quiet import quiet_lightning
    from mmnmt.training.prediction_module import PredictionModule

    for name in loaded.trainer.keys() & {"limit_predict_batches", "fast_dev_run"}:
        raise UserError(f"--trainer.{name} would drop lines: shorten the input instead")
    if "precision" in loaded.trainer:
        raise UserError("--trainer.precision is for training: use --precision")
    defaults = {
        "devices": 1,
        "logger": False,
        "enable_checkpointing": False,
        "use_distributed_sampler": False,
    }
    with quiet_lightning():
        try:
            trainer = instantiate(
                Trainer, defaults | loaded.trainer | {"enable_progress_bar": False}, "trainer", "mmnmt fit"
            )
        except (ValueError, TypeError, RuntimeError) as error:
            raise UserError(f"--trainer: {error}") from None
        require_whole_group(trainer.world_size)
        trainer.predict(PredictionModule(loaded.translator, prediction), return_predictions=False)


@contextmanager
def _sink(output: Path | None) -> Iterator[Callable[[str], None]]:
    with write_output(output) if output and is_first_process() else nullcontext(sys.stdout.buffer) as file:

        def write(text: str) -> None:
            with tqdm.external_write_mode(file=sys.stderr):
                file.write(text.encode())
                file.flush()

        yield write


def refuse_to_overwrite(output: Path | None, inputs: Sequence[Path | None]) -> None:
    """`None` is standard output, and among the inputs it is standard input."""
    if output and output.is_dir():
        raise UserError(f"{output} is a folder: name a file to write")
    if output and not output.exists():
        return
    written = os.stat(output or 1)  # noqa: PTH116
    if stat.S_ISREG(written.st_mode):  # a terminal is rightly both
        for path in inputs:
            if (path is None or path.exists()) and os.path.samestat(written, os.stat(path or 0)):  # noqa: PTH116
                name = output or f"standard output goes to {path or 'a file'}, which"
                raise UserError(f"{name} is also an input, and would be written to: name another file")
