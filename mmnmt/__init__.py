"""Neural machine translation with many models at once."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mmnmt.errors import UserError

if TYPE_CHECKING:
    from mmnmt.translator import Translator

__all__ = ["Translator", "UserError"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that commands without a network never wait for torch.
    if name == "Translator":
        return import_module("mmnmt.translator").Translator
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
