"""What search, scoring and training need from a network.

Shapes: B sentences, K slots a sentence, N live hypotheses, S and T source and target positions, V vocabulary.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self, TypeVar

from torch import Tensor, nn

from mmnmt.errors import UserError


@dataclass(frozen=True)
class Selection:
    """The hypotheses that go on to the next step."""

    parents: Tensor  # (N,) the row that each one continues
    slots: Tensor  # (N,) its place in the flattened (B, K) grid, rising
    width: int  # K
    sentences: Tensor | None  # (B,) the sentences that remain, or None for all

    @cached_property
    def families(self) -> tuple[Tensor, Tensor]:
        """The distinct parents (P,), and each hypothesis's index among them (N,)."""
        distinct, inverse = self.parents.unique(return_inverse=True)
        return distinct, inverse

    def to_grid(self, rows: Tensor, sentences: int) -> Tensor:
        """(N, X) -> (B, K, X), so that a sentence's hypotheses can share one copy of its source."""
        if len(rows) < sentences * self.width:
            rows = rows.new_zeros(sentences * self.width, rows.shape[1]).index_copy_(0, self.slots, rows)
        return rows.view(sentences, self.width, -1)

    def from_grid(self, grid: Tensor) -> Tensor:
        """(B, K, X) -> (N, X)"""
        rows = grid.flatten(0, 1)
        return rows if len(rows) == len(self.slots) else rows.index_select(0, self.slots)


class State(Protocol):
    """What a network remembers about some prefixes. The caller owns it and never looks inside."""

    def select(self, selection: Selection) -> Self:
        """Called at most once after each `advance`."""


class Network(nn.Module, ABC):
    output: nn.Module  # hidden vectors to logits; a `Linear` if it is to be packed or shortlisted

    @abstractmethod
    def start(self, source: Tensor) -> Any:
        """Encode (B, S) ids, padded on the right. The `State` holds one empty prefix for each sentence."""

    @abstractmethod
    def advance(self, tokens: Tensor, state: Any) -> tuple[Tensor, Any]:
        """Extend each prefix by (N, T) ids, giving (N, T, H) hidden vectors and the next `State`.

        T is 1 in search, and the whole target in training.
        """

    def logits(self, hidden: Tensor) -> Tensor:
        """(N, H) -> (N, V). It stands apart so that callers pay only for the rows that they need."""
        return self.output(hidden)

    def shortlisted_logits(self, ids: Tensor) -> Callable[[Tensor], Tensor]:
        """`logits` for these ids alone. The output layer must have been packed for it."""
        return self.output.subset(ids)  # type: ignore[operator]

    def input_bounds(self) -> dict[nn.Module, float]:
        """The largest magnitude that a layer's input can have, where known. int8 then need not measure it."""
        return {}

    def hidden_matrices(self) -> list[tuple[nn.Parameter, int]]:
        """The weights that suit Muon, each with the number of matrices that are stacked in it."""
        return []


class Architecture(ABC):
    """A network's settings: a dataclass of plain values, which a checkpoint stores under `name`."""

    name: ClassVar[str]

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
