"""The `mmnmt` command: finds the subcommand, and turns a user's mistake into one line."""

import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Sequence
from importlib import import_module
from types import FrameType, ModuleType
from typing import NoReturn

from mmnmt.cli.launcher import is_first_process
from mmnmt.errors import Interrupted, UserError
from mmnmt.log import log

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


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, _interrupt)
    signal.signal(signal.SIGINT, _interrupt)
    if os.environ.pop("MMNMT_STOP_WITH_PARENT", None):
        threading.Thread(target=_stop_when_input_closes, daemon=True).start()
    status = run(sys.argv[1:])
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        # A group's threads can still be freeing tensors, and abort the process if Python shuts down first.
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and give its exit status."""
    handler = _Messages()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        _dispatch(arguments)
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except UserError as error:
        log.error(f"error: {error}")
        return 1
    except OSError as error:
        log.error(f"error: {error.filename or 'input or output failed'}: {error.strerror or error}")
        return 1
    except Interrupted as stop:
        log.error(stop.message)
        return int(stop.code or 1)
    finally:
        log.removeHandler(handler)
    return 0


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
    """An experiment holds its members' input open, so they save and stop even if it is killed outright."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _interrupt(number: int, _: FrameType | None) -> NoReturn:
    raise Interrupted(number)


class _Messages(logging.Handler):
    """One line each on standard error, above any progress bar, and from one process only."""

    def emit(self, record: logging.LogRecord) -> None:
        if is_first_process():
            message = " ".join(line.strip() for line in record.getMessage().splitlines())
            import_module("tqdm").tqdm.write(f"mmnmt: {message}", file=sys.stderr)
