"""What search, scoring and training need from a network.

Shapes: B sentences, K slots a sentence, N live hypotheses, S and T source and target positions, V vocabulary.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from mmnmt.errors import UserError


class Selection(NamedTuple):
    """The hypotheses that go on to the next step. Search keeps them on a grid, and a network in rows."""

    parents: Tensor  # (N,) the row of the step before that each one continues
    slots: Tensor  # (N,) each row's place in the flattened (B, K) grid
    rows: Tensor  # (B, K) each slot's row. A slot with no live hypothesis has a neighbour's
    sentences: Tensor | None  # (B,) the sentences that remain, or None for all

    @classmethod
    def of(cls, parents: np.ndarray, device: torch.device) -> "Selection":
        """From a (B, K) grid of parent rows, with -1 wherever no hypothesis goes on."""
        remains = (parents >= 0).any(axis=1)
        parents = parents[remains]
        live = parents >= 0
        rows = np.maximum(live.cumsum() - 1, 0).reshape(live.shape)
        sentences = None if remains.all() else to_device(np.flatnonzero(remains), device)
        arrays = parents[live], np.flatnonzero(live), rows
        return cls._make([*(to_device(array, device) for array in arrays), sentences])

    def remaining(self, by_sentence: Tensor) -> Tensor:
        return by_sentence if self.sentences is None else by_sentence.index_select(0, self.sentences)

    def to_grid(self, by_row: Tensor) -> Tensor:
        """(N, X) -> (B, K, X), so that a sentence's hypotheses can share one copy of its source."""
        if not self._is_full:
            by_row = by_row.index_select(0, self.rows.flatten())
        return by_row.unflatten(0, self.rows.shape)

    def to_rows(self, grid: Tensor) -> Tensor:
        """(B, K, X) -> (N, X)"""
        by_slot = grid.flatten(0, 1)
        return by_slot if self._is_full else by_slot.index_select(0, self.slots)

    @property
    def _is_full(self) -> bool:
        """Whether rows and slots are the same. A compiled step cannot tell, since it serves every size."""
        return not torch.compiler.is_compiling() and len(self.slots) == self.rows.numel()


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Does not wait for the work that is queued on the device."""
    tensor = torch.from_numpy(array)
    return tensor if device.type == "cpu" else tensor.to(device, non_blocking=True)


class State(Protocol):
    """What a network remembers about some prefixes. The caller owns it and never looks inside."""

    def select(self, selection: Selection) -> Self:
        """The state for the next step, after which this one is spent. Whatever grows is allocated here."""


class Network(nn.Module, ABC):
    output: nn.Module  # hidden vectors to logits; an `nn.Linear` if it is to be packed or shortlisted

    @abstractmethod
    def start(self, source: Tensor, mask: Tensor) -> Any:
        """Encode (B, S) ids. `mask` is false on the padding at their right. Gives a `State`."""

    @abstractmethod
    def advance(self, tokens: Tensor, state: Any) -> tuple[Tensor, Any]:
        """Extend each prefix by (N, T) ids, giving (N, T, H) hidden vectors and the next `State`.

        Training gives whole targets and the state from `start`. Search gives one token and a state from
        `select`. No size in here may depend on a tensor's values.
        """

    def logits(self, hidden: Tensor) -> Tensor:
        """(N, H) -> (N, V). It stands apart so that callers pay only for the rows that they need."""
        return self.output(hidden)

    def hidden_matrices(self) -> list[tuple[nn.Parameter, int]]:
        """The weights that suit Muon, each with the number of matrices that are stacked in it."""
        return []


class Architecture(ABC):
    """A network's settings: a dataclass of plain values, which a checkpoint stores under `name`."""

    name: ClassVar[str]

    @property
    def max_length(self) -> int | None:
        """The most positions that a source or a target can have, special tokens included."""
        return None

    @abstractmethod
    def build(self, source_types: int, target_types: int, joint: bool = False) -> Network:
        """A network with freshly drawn weights. With `joint`, both sides have the same vocabulary."""


ArchitectureClass = TypeVar("ArchitectureClass", bound=type[Architecture])

# A checkpoint holds a name, never an import path: opening one must not import what it says.
ARCHITECTURES: dict[str, type[Architecture]] = {}


def register(name: str) -> Callable[[ArchitectureClass], ArchitectureClass]:
    """Class decorator that lets checkpoints store an architecture, and find it again, by this name."""

    def add(architecture: ArchitectureClass) -> ArchitectureClass:
        # A plug-in that is imported again makes a new class with the same import path.
        if repr(ARCHITECTURES.get(name, architecture)) != repr(architecture):
            raise UserError(f"a network named {name} already exists: register yours under another name")
        architecture.name = name
        ARCHITECTURES[name] = architecture
        return architecture

    return add
