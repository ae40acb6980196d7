"""A zip file that is checked against its CRCs and held open, so that it outlives its path.

Windows has no path for an open file, and could not replace one by renaming. There the file is opened anew for
each reading, and refused if it has changed.
"""

import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from mmnmt.errors import MAX_MODELS, UserError

Records = dict[str, tuple[int, int]]  # each record's size and CRC, by name
_DESCRIPTORS = Path("/dev/fd")
_FOLDER_FLAG = 0x10  # no CRC covers it, and torch leaves a record that has it unread


class Archive:
    def __init__(self, path: Path, records: Records | None = None) -> None:
        """Raises `BadZipFile` for another kind of file. `records` are those that it must still hold."""
        self.name, self.path = str(path), path.resolve()
        self._descriptor: int | None = None
        if _DESCRIPTORS.is_dir():
            _allow_open_files(4 * MAX_MODELS)
            self._descriptor = os.open(path, os.O_RDONLY)
            weakref.finalize(self, os.close, self._descriptor)
        self._verified_at: int | None = None  # the time of modification when the CRCs were last computed
        self.records = records or self._read_records()
        self._verify()

    def __reduce__(self) -> tuple[Any, ...]:
        return Archive, (self.path, self.records)  # a descriptor means nothing in another process

    @contextmanager
    def reading(self) -> Iterator[Path]:
        """A path to the file that was opened. Refuses what the block read, if the file was written over."""
        try:
            yield self._held_path()
        finally:
            self._verify()

    def _held_path(self) -> Path:
        if self._descriptor is None:
            return self.path
        os.lseek(self._descriptor, 0, os.SEEK_SET)  # on macOS, whoever opens this path shares the position
        return _DESCRIPTORS / str(self._descriptor)

    def _read_records(self) -> Records:
        with ZipFile(self._held_path()) as archive:
            return {record.filename: (record.file_size, record.CRC) for record in archive.infolist()}

    def _verify(self) -> None:
        try:
            is_same = self._read_records() == self.records
        except (BadZipFile, FileNotFoundError):
            is_same = False
        if not is_same:
            raise UserError(f"{self.name} was written over while in use: load it again")
        modified_at = self._held_path().stat().st_mtime_ns
        if modified_at != self._verified_at and not self._matches_its_crcs():
            raise UserError(f"{self.name} is damaged: its contents fail their checksums. Copy it again")
        self._verified_at = modified_at

    def _matches_its_crcs(self) -> bool:
        with ZipFile(self._held_path()) as archive:
            if any(record.file_size and record.external_attr & _FOLDER_FLAG for record in archive.infolist()):
                return False
            try:
                return archive.testzip() is None
            except Exception:  # zipfile raises many kinds for a damaged header
                return False


def _allow_open_files(count: int) -> None:
    """macOS starts a process with a limit of 256, too few for the largest ensemble."""
    import resource  # Windows has none

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))
