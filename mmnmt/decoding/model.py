"""A network with all that it needs to translate text."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from mmnmt.data.shortlist import Shortlist
from mmnmt.networks import Architecture, Lstm, Network, Transformer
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

    def network(self, execution: Execution, stacked_with: Sequence["Model"] = ()) -> Network:
        """Loaded on first use. With others, it holds their weights too."""
        form = execution.weight_format, list(stacked_with)
        with _LOADING:
            if self._loaded is None or self._loaded[0] != form:
                self._loaded = (
                    form,
                    execution.prepare([model.load_network() for model in (self, *stacked_with)]),
                )
            return self._loaded[1]

    def unload(self) -> None:
        with _LOADING:
            self._loaded = None


def stacks(models: Sequence[Model], execution: Execution) -> list[list[int]]:
    """The models by index, grouped where they can run as one network. A plug-in's network runs alone."""
    groups: dict[object, list[int]] = {}
    for index, model in enumerate(models):
        can_stack = execution.stacks_members and type(model.architecture) in (Lstm, Transformer)
        groups.setdefault((model.architecture, model.text.fingerprint) if can_stack else index, []).append(
            index
        )
    return list(groups.values())


def reorder(tokens: Sequence[int], direction: Direction) -> tuple[int, ...]:
    """From reading order to the order in which a model writes, or back."""
    return tuple(reversed(tokens) if direction == "r2l" else tokens)
