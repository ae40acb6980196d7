"""Neural machine translation with many models at once."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mmnmt.errors import UserError

if TYPE_CHECKING:
    from mmnmt.system_file import load_system
    from mmnmt.training.module import TranslationModule
    from mmnmt.translator import Translator

__all__ = ["TranslationModule", "Translator", "UserError", "load_system"]

# Imported on first use, so that nobody waits for torch or Lightning without needing it.
_MODULES = {
    "TranslationModule": "mmnmt.training.module",
    "Translator": "mmnmt.translator",
    "load_system": "mmnmt.system_file",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(_MODULES[name]), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
