"""The step that every streaming command repeats: read a window of lines, decode it, write the result."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from mmnmt.decoding.processes import from_every_process

Window = TypeVar("Window")


@dataclass
class Prediction(Generic[Window]):
    """The first process alone reads and writes. All of them decode, sharing out the window's batches."""

    windows: Iterator[Window]
    decode: Callable[[Window], str]
    write: Callable[[str], None]
    has_ended: bool = False

    def predict_step(self, is_first: bool = True) -> None:
        may_read = is_first and not self.has_ended
        window = from_every_process(lambda: next(self.windows, None) if may_read else None)[0]
        if window is None:
            self.has_ended = True
        else:
            text = self.decode(window)
            from_every_process(lambda: self.write(text) if is_first else None)
