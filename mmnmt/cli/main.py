"""The `mmnmt` command: finds the subcommand, and turns a user's mistake into one line."""

import gc
import logging
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Sequence
from importlib import import_module
from types import FrameType, ModuleType
from typing import NoReturn

from mmnmt.cli.group import POLL_SECONDS, group
from mmnmt.cli.launcher import is_first_process
from mmnmt.errors import Interrupted, UserError
from mmnmt.log import log
from mmnmt.runtime.stop_signals import handle_stop_signals, interrupt, release_stop_signals

COMMANDS = {
    "prepare": "Turn parallel text into a corpus of subword ids",
    "fit": "Train one model, left to right or right to left",
    "validate": "Give a checkpoint's loss and greedy BLEU on a prepared corpus's dev set",
    "average": "Average checkpoints of one run into one model",
    "predict": "Translate with one model, an ensemble or a reranker",
    "tune": "Tune a combination's word penalty or weights, and write a system file",
    "score": "Give the log-probability of each sentence pair",
    "rerank": "Rescore and rerank an n-best list, from any toolkit",
    "evaluate": "Score translations with BLEU, chrF and length ratio",
    "experiment": "Train many models, compare their combinations, and write a report",
}
_BROKEN_PIPE_STATUS = 141  # 128 + SIGPIPE, a signal that Windows lacks


def main() -> NoReturn:
    handle_stop_signals(_exit_at_once)
    release_stop_signals()
    if os.environ.pop("MMNMT_STOP_WITH_PARENT", None):
        threading.Thread(target=_stop_when_input_closes, daemon=True).start()
    if not is_first_process():
        os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")  # it warns at length when the first has gone
    if sys.argv[1:] and sys.argv[1] in COMMANDS:
        _import_command(sys.argv[1])
    try:
        handle_stop_signals(interrupt)
        sys.exit(run(sys.argv[1:]))
    finally:
        handle_stop_signals(signal.SIG_IGN)
        if group.is_formed:
            group.leave()


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and give its exit status."""
    handler = _Messages()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        _dispatch(arguments)
        return group.end(0)
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return group.end(_BROKEN_PIPE_STATUS)
    except UserError as error:
        return group.end(1, f"error: {error}")
    except OSError as error:
        return group.end(1, f"error: {error.filename or 'input or output failed'}: {error.strerror or error}")
    except Interrupted as stop:
        return group.end(int(stop.code or 1), stop.message)
    except BaseException as error:
        if not group.is_formed and (is_first_process() or isinstance(error, SystemExit)):
            raise
        time.sleep(5 * POLL_SECONDS)  # if a peer has died, the group finds that cause first
        place = traceback.extract_tb(error.__traceback__)[-1]
        return group.end(1, f"error: process {group.rank}: {error!r} at {place.filename}:{place.lineno}")
    finally:
        log.removeHandler(handler)


def _dispatch(arguments: Sequence[str]) -> None:
    if not arguments or arguments[0] in ("-h", "--help"):
        print("usage: mmnmt COMMAND [options]\n\nNeural machine translation with many models at once.\n")
        print(*(f"  {name:<12}{summary}" for name, summary in COMMANDS.items()), sep="\n")
        print("\n`mmnmt COMMAND --help` lists a command's options.")
    elif arguments[0] == "--version":
        print(import_module("importlib.metadata").version("mmnmt"))
    elif arguments[0] in COMMANDS:
        module = _import_command(arguments[0])
        (module.Command.main if hasattr(module, "Command") else module.run)(list(arguments[1:]))
    else:
        raise UserError(f"unknown command {arguments[0]!r}: choose from {', '.join(COMMANDS)}")


def _import_command(name: str) -> ModuleType:
    """Imports make a million lasting objects, which the garbage collector would scan again and again."""
    gc.disable()
    try:
        return import_module(f"mmnmt.cli.{name}")
    finally:
        gc.freeze()
        gc.enable()


def _stop_when_input_closes() -> None:
    """A parent holds its children's input open, so they stop even if it is killed outright."""
    os.read(0, 1)
    signal.raise_signal(signal.SIGTERM)  # on Windows `os.kill` would run no handler, and so save nothing


def _exit_at_once(number: int, _: FrameType | None) -> NoReturn:
    """Imports leave nothing to clean up, and in them an exception can be swallowed, or abort a library."""
    if is_first_process():
        os.write(2, b"mmnmt: interrupted\n")
    os._exit(128 + number)


class _Messages(logging.Handler):
    """One line each on standard error, above any progress bar, and from one process only."""

    def emit(self, record: logging.LogRecord) -> None:
        if is_first_process():
            message = " ".join(line.strip() for line in record.getMessage().splitlines())
            is_last = record.levelno >= logging.ERROR  # a stuck thread may hold the bars' lock
            import_module("tqdm").tqdm.write(f"mmnmt: {message}", file=sys.stderr, nolock=is_last)
