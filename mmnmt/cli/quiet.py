"""Keeps Lightning's messages to those that a user of mmnmt can act on."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from lightning.fabric.utilities.exceptions import MisconfigurationException

from mmnmt.errors import UserError

_HARMLESS = (
    "does not have many workers",  # batches are slices of a memory map
    "smaller than the logging interval",
    "sync_dist=True",  # validation counts are summed before they are logged
    "LightningCLI's args parameter",
    "LeafSpec",
    "Grad strides do not match",
    "instantiate_classes",
)


@contextmanager
def quiet_lightning() -> Iterator[None]:
    for name in "lightning.pytorch", "lightning.fabric":
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings():
        for phrase in _HARMLESS:
            warnings.filterwarnings("ignore", f"(?s).*{phrase}")
        try:
            yield
        except MisconfigurationException as error:
            raise UserError(str(error)) from None
