"""The library's notices. It never prints: the command line attaches a handler."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger("mmnmt")
line_log = log.getChild("lines")  # about single input lines

_is_trial = ContextVar("is_trial", default=False)
line_log.addFilter(lambda _: not _is_trial.get())


@contextmanager
def without_line_notices() -> Iterator[None]:
    """For trial decodes, whose lines nobody reads. Other threads keep their notices."""
    before = _is_trial.set(True)
    try:
        yield
    finally:
        _is_trial.reset(before)
