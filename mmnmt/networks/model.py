"""A network with all that it needs to translate text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import torch

from mmnmt.data.shortlist import Shortlist
from mmnmt.networks.contract import Network
from mmnmt.networks.packed import Precision
from mmnmt.text.pipeline import TextPipeline

Direction = Literal["l2r", "r2l"]


@dataclass(frozen=True)
class Placement:
    """Where a network is loaded, and in what form."""

    device: torch.device
    precision: Precision = "float32"
    shortlist: bool = False


@dataclass(eq=False)
class Model:
    name: str
    text: TextPipeline
    direction: Direction
    shortlist: Shortlist
    load_network: Callable[[Placement], Network]
    word_penalty: float | None = None  # None until tuned
    path: Path | None = None  # of its checkpoint, absolute; None for a model made in memory
    checksum: str = ""  # of the checkpoint's weights, network, text and direction; not of its word penalty
    _loaded: tuple[Placement, Network] | None = field(default=None, init=False, repr=False)

    def network(self, placement: Placement) -> Network:
        """Loaded on first use."""
        if self._loaded is None or self._loaded[0] != placement:
            self._loaded = placement, self.load_network(placement)
        return self._loaded[1]

    def unload(self) -> None:
        self._loaded = None


def reorder(tokens: Sequence[int], direction: Direction) -> tuple[int, ...]:
    """From reading order to the order in which a model writes, or back."""
    return tuple(reversed(tokens) if direction == "r2l" else tokens)
