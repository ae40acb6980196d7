"""The paper's network: a bidirectional LSTM encoder, and an LSTM with input feeding and global attention.

Luong, Pham and Manning, Effective Approaches to Attention-based Neural Machine Translation (2015).
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mmnmt.errors import UserError, require_range
from mmnmt.networks.contract import Architecture, Network, Selection, register
from mmnmt.networks.kernels import dropout, tanh
from mmnmt.networks.linear import Linear, Projection
from mmnmt.text.subwords import PAD


@register("lstm")
@dataclass(frozen=True)
class Lstm(Architecture):
    """The defaults are the paper's.

    Args:
        embedding_size: Width of both embeddings.
        hidden_size: Width of the target LSTM. Each direction of the source LSTM has half of it.
        layers: Layers on each side.
        dropout: Applied between layers and to the attention output.
        embedding_dropout: Applied to both embeddings.
        tie_output: Use the target embeddings as the output layer's weights.
        initial_range: Weights start uniform in plus or minus this.
    """

    embedding_size: int = 500
    hidden_size: int = 1000
    layers: int = 2
    dropout: float = 0.3
    embedding_dropout: float = 0.0
    tie_output: bool = False
    initial_range: float = 0.1

    def __post_init__(self) -> None:
        require_range("embedding_size", self.embedding_size, 1, 16_384)
        require_range("hidden_size", self.hidden_size, 2, 16_384)
        require_range("layers", self.layers, 1, 64)
        require_range("dropout", self.dropout, 0, 0.99)
        require_range("embedding_dropout", self.embedding_dropout, 0, 0.99)
        if self.hidden_size % 2:
            raise UserError(
                f"hidden_size must be even, since two directions share it, got {self.hidden_size}"
            )
        if self.tie_output and self.embedding_size != self.hidden_size:
            raise UserError(
                f"tie_output needs embedding_size equal to hidden_size, got {self.embedding_size} "
                f"and {self.hidden_size}"
            )

    def build(self, source_types: int, target_types: int, joint: bool = False) -> "LstmNetwork":
        return LstmNetwork(self, source_types, target_types)


@dataclass(frozen=True)
class LstmState:
    # By sentence. All of a sentence's hypotheses read the same copy.
    keys: Tensor  # (B, S, H)
    values: Tensor  # (B, S, H)
    padding: Tensor  # (B, 1, S), 0 or -inf
    # By hypothesis. After `select`, `feed` and `hidden` hold one row for each distinct parent.
    feed: Tensor  # (N, H)
    hidden: list[Tensor]  # (N, H) a layer
    cells: list[Tensor]  # (N, H) a layer
    selection: Selection | None = None
    heirs: Tensor | None = None  # (N,) each hypothesis's row in `feed` and `hidden`

    def select(self, selection: Selection) -> "LstmState":
        distinct, heirs = selection.families
        memory = self.keys, self.values, self.padding
        if selection.sentences is not None:
            memory = tuple(part.index_select(0, selection.sentences) for part in memory)  # type: ignore[assignment]
        return LstmState(
            *memory,
            self.feed.index_select(0, distinct),
            [layer.index_select(0, distinct) for layer in self.hidden],
            [layer.index_select(0, selection.parents) for layer in self.cells],
            selection,
            heirs,
        )


class LstmNetwork(Network):
    def __init__(self, settings: Lstm, source_types: int, target_types: int) -> None:
        super().__init__()
        self.settings = settings
        embedding, hidden, layers = settings.embedding_size, settings.hidden_size, settings.layers
        self.source_embedding = nn.Parameter(torch.empty(source_types, embedding))
        self.target_embedding = nn.Parameter(torch.empty(target_types, embedding))
        between_layers = settings.dropout if layers > 1 else 0
        self.encoder = nn.LSTM(embedding, hidden // 2, layers, dropout=between_layers, bidirectional=True)
        # A layer's gates are the sum of two products: one of what lies below, one of the step before.
        # The first layer's step before includes the attention output, which is input feeding.
        self.from_below = nn.ModuleList(
            Linear(hidden if layer else embedding, 4 * hidden) for layer in range(layers)
        )
        self.from_before = nn.ModuleList(
            Linear(hidden if layer else 2 * hidden, 4 * hidden) for layer in range(layers)
        )
        # score = h_s . W_a h_t and output = tanh(W_c [context; h_t]). W_a and the context half of W_c
        # are applied to the source states, once a sentence and not once a step.
        self.to_keys, self.to_values, self.to_output = (Linear(hidden, hidden, bias=False) for _ in range(3))
        self.output = Linear(hidden, target_types)
        if settings.tie_output:
            self.output.weight = self.target_embedding
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -settings.initial_range, settings.initial_range)

    def start(self, source: Tensor) -> LstmState:
        real = source != PAD
        embedded = self._embed(source.T, self.source_embedding)  # (S, B, E)
        # Neighbours of equal length go through together: that needs no packing, which is slow on CPUs.
        parts, first = [], 0
        for length, run in groupby(real.sum(1).tolist()):
            last = first + len(list(run))
            states, (hidden, cells) = self.encoder(embedded[:length, first:last])
            parts.append((functional.pad(states, (0, 0, 0, 0, 0, len(embedded) - length)), hidden, cells))
            first = last
        states, hidden, cells = (torch.cat(part, dim=1) for part in zip(*parts, strict=True))
        states = states.transpose(0, 1).contiguous()  # (B, S, H)
        padding = torch.zeros_like(real, dtype=states.dtype).masked_fill_(~real, -torch.inf)
        return LstmState(
            self.to_keys(states),
            self.to_values(states),
            padding[:, None],
            torch.zeros_like(states[:, 0]),
            _join_directions(hidden),
            _join_directions(cells),
        )

    def advance(self, tokens: Tensor, state: LstmState) -> tuple[Tensor, LstmState]:
        from_below, from_before = _unrolled(self.from_below), _unrolled(self.from_before)
        to_output = self.to_output.unrolled()
        feed, hidden, cells, heirs = state.feed, list(state.hidden), list(state.cells), state.heirs
        outputs = []
        for gates in self._token_gates(tokens.T):  # (N, 4H) a step
            for layer in range(len(hidden)):
                if layer:
                    gates = from_below[layer](self._drop(hidden[layer - 1]))
                before = from_before[layer](hidden[layer] if layer else torch.cat([feed, hidden[0]], dim=1))
                if heirs is not None:
                    before = before.index_select(0, heirs)  # (P, 4H) -> (N, 4H)
                hidden[layer], cells[layer] = _cell(gates + before, cells[layer])
            feed = self._drop(tanh(_attend(hidden[-1], state) + to_output(hidden[-1])))
            outputs.append(feed)
            heirs = None
        return torch.stack(outputs, dim=1), replace(state, feed=feed, hidden=hidden, cells=cells, heirs=None)

    def input_bounds(self) -> dict[nn.Module, float]:
        # Every input but the embeddings has come through a tanh.
        bounds: dict[nn.Module, float] = {layer: 1.0 for layer in self.modules() if isinstance(layer, Linear)}
        return bounds | {self.from_below[0]: float(self.target_embedding.abs().max())}

    def hidden_matrices(self) -> list[tuple[nn.Parameter, int]]:
        gated = [*self.encoder.parameters(), *self.from_below.parameters(), *self.from_before.parameters()]
        attention = [self.to_keys.weight, self.to_values.weight, self.to_output.weight]
        return [(weight, 4) for weight in gated if weight.ndim == 2] + [(weight, 1) for weight in attention]

    def _token_gates(self, tokens: Tensor) -> Tensor:
        """(T, N) -> (T, N, 4H). Without dropout they depend on the token alone, so repeats are free."""
        if self.training and self.settings.embedding_dropout:
            return self.from_below[0](self._embed(tokens, self.target_embedding))
        distinct, places = tokens.unique(return_inverse=True)
        return functional.embedding(places, self.from_below[0](self._embed(distinct, self.target_embedding)))

    def _embed(self, tokens: Tensor, table: Tensor) -> Tensor:
        return dropout(functional.embedding(tokens, table), self.settings.embedding_dropout, self.training)

    def _drop(self, values: Tensor) -> Tensor:
        return dropout(values, self.settings.dropout, self.training)


def _unrolled(layers: Iterable[Any]) -> list[Projection]:
    return [layer.unrolled() for layer in layers]


def _join_directions(final: Tensor) -> list[Tensor]:
    """(layers * 2, B, H / 2) -> (B, H) a layer"""
    return [torch.cat([forward, backward], dim=1) for forward, backward in final.unflatten(0, (-1, 2))]


def _cell(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    admit, keep, content, emit = gates.chunk(4, dim=1)
    cell = torch.addcmul(keep.sigmoid() * cell, admit.sigmoid(), tanh(content))
    return emit.sigmoid() * tanh(cell), cell


def _attend(queries: Tensor, state: LstmState) -> Tensor:
    """(N, H) -> (N, H): the context, already multiplied by its half of W_c."""
    selection = state.selection
    grid = selection.to_grid(queries, len(state.keys)) if selection else queries[:, None]  # (B, K, H)
    weights = torch.baddbmm(state.padding, grid, state.keys.mT).softmax(dim=2)  # (B, K, S)
    context = torch.bmm(weights, state.values)
    return selection.from_grid(context) if selection else context[:, 0]
