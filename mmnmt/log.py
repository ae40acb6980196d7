"""The library's notices. It never prints: the command line attaches a handler."""

import logging

log = logging.getLogger("mmnmt")
