"""The library's notices. It never prints: the command line attaches a handler."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("mmnmt")
line_log = log.getChild("lines")  # about single input lines


@contextmanager
def without_line_notices() -> Iterator[None]:
    """For trial decodes, whose lines nobody reads."""
    before, line_log.disabled = line_log.disabled, True
    try:
        yield
    finally:
        line_log.disabled = before
