"""The lock that a `fit` holds on its folder. An experiment tests it without importing Lightning."""

from pathlib import Path

from filelock import BaseFileLock, FileLock


def fit_lock(folder: Path) -> BaseFileLock:
    """Acquiring it does not wait."""
    return FileLock(folder / ".fit.lock", timeout=0)
