"""A network with all that it needs to translate text."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from mmnmt.data.shortlist import Shortlist
from mmnmt.networks.contract import Architecture, Network
from mmnmt.runtime.execution import Execution
from mmnmt.text.pipeline import TextPipeline

Direction = Literal["l2r", "r2l"]

_LOADING = threading.Lock()


@dataclass(eq=False)
class Model:
    name: str  # for messages
    text: TextPipeline
    direction: Direction
    shortlist: Shortlist
    load_network: Callable[[], Network]  # gives a fresh one each time
    word_penalty: float | None = None  # None until tuned
    path: Path | None = None  # of its checkpoint, absolute; None for a model made in memory
    checksum: str = ""  # of the checkpoint's weights, network, text and direction; not of its word penalty
    architecture: Architecture | None = None  # of its checkpoint
    _loaded: tuple[object, Network] | None = field(default=None, init=False, repr=False)

    def network(self, execution: Execution) -> Network:
        """Loaded on first use."""
        with _LOADING:
            if self._loaded is None or self._loaded[0] != execution.weight_format:
                self._loaded = execution.weight_format, execution.prepare(self.load_network())
            return self._loaded[1]

    def unload(self) -> None:
        with _LOADING:
            self._loaded = None


def reorder(tokens: Sequence[int], direction: Direction) -> tuple[int, ...]:
    """From reading order to the order in which a model writes, or back."""
    return tuple(reversed(tokens) if direction == "r2l" else tokens)
