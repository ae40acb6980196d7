"""The signals that ask a command to stop."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, NoReturn

from mmnmt.errors import Interrupted

# SLURM scripts often ask for SIGUSR1 before the time limit. Windows has none.
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGINT", "SIGUSR1") if hasattr(signal, name)]
if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it
    STOP_SIGNALS.append(signal.SIGHUP)


def interrupt(number: int, _: FrameType | None) -> NoReturn:
    raise Interrupted(number)


def handle_stop_signals(handler: Any) -> dict[int, Any]:
    """Gives the handlers that there were before."""
    return {number: signal.signal(number, handler) for number in STOP_SIGNALS}


def release_stop_signals() -> None:
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)


@contextmanager
def holding_stop_signals() -> Iterator[None]:
    """A process started in here gets none until it releases them, so it can set its handlers first."""
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        release_stop_signals()
