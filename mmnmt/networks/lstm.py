"""The paper's network: a bidirectional LSTM encoder, and an LSTM with input feeding and global attention.

Luong, Pham and Manning, Effective Approaches to Attention-based Neural Machine Translation (2015).
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from mmnmt.errors import UserError, require_range
from mmnmt.networks.contract import Architecture, Network, Selection, register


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


class LstmState(NamedTuple):
    # By sentence. All of a sentence's hypotheses read the same copy.
    keys: Tensor  # (B, S, H)
    values: Tensor  # (B, S, H)
    padding: Tensor  # (B, 1, S), 0 or -inf
    # By hypothesis.
    feed: Tensor  # (N, H) the attention output of the step before
    hidden: list[Tensor]  # (N, H) a layer
    cells: list[Tensor]  # (N, H) a layer
    selection: Selection | None = None  # None in training, where each sentence has one row

    def select(self, selection: Selection) -> "LstmState":
        return LstmState(
            selection.remaining(self.keys),
            selection.remaining(self.values),
            selection.remaining(self.padding),
            self.feed.index_select(0, selection.parents),
            [layer.index_select(0, selection.parents) for layer in self.hidden],
            [layer.index_select(0, selection.parents) for layer in self.cells],
            selection,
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
            nn.Linear(hidden if layer else embedding, 4 * hidden) for layer in range(layers)
        )
        self.from_before = nn.ModuleList(
            nn.Linear(hidden if layer else 2 * hidden, 4 * hidden) for layer in range(layers)
        )
        # score = h_s . W_a h_t and output = tanh(W_c [context; h_t]). W_a and the context half of W_c
        # are applied to the source states, once a sentence and not once a step.
        self.to_keys, self.to_values, self.to_output = (nn.Linear(hidden, hidden, False) for _ in range(3))
        self.output = nn.Linear(hidden, target_types)
        if settings.tie_output:
            self.output.weight = self.target_embedding
        self.dropout, self.embedding_dropout = (
            nn.Dropout(settings.dropout),
            nn.Dropout(settings.embedding_dropout),
        )
        self.tanh = nn.Tanh()
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -settings.initial_range, settings.initial_range)

    def start(self, source: Tensor, mask: Tensor) -> LstmState:
        embedded = self.embedding_dropout(functional.embedding(source.T, self.source_embedding))  # (S, B, E)
        states, hidden, cells = self.encode(embedded, mask.sum(dim=1).cpu())
        states = states.transpose(0, 1).contiguous()  # (B, S, H)
        padding = torch.zeros_like(mask, dtype=states.dtype).masked_fill(~mask, -torch.inf)
        return LstmState(
            self.to_keys(states),
            self.to_values(states),
            padding[:, None],
            torch.zeros_like(states[:, 0]),
            _join_directions(hidden),
            _join_directions(cells),
        )

    def encode(self, embedded: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The source states (S, B, H), and the final hidden and cell states (layers * 2, B, H / 2)."""
        return run_encoder(self.encoder, embedded, lengths)

    def advance(self, tokens: Tensor, state: LstmState) -> tuple[Tensor, LstmState]:
        feed, hidden, cells = state.feed, list(state.hidden), list(state.cells)
        outputs = []
        for from_below in self.token_gates(tokens.T):  # (N, 4H) a step
            before = [torch.cat([feed, hidden[0]], dim=1), *hidden[1:]]
            for layer, from_before in enumerate(self.recurrent_gates(before, state)):
                if layer:
                    from_below = self.from_below[layer](self.dropout(hidden[layer - 1]))
                hidden[layer], cells[layer] = self.cell(from_below, from_before, cells[layer])
            feed = self.dropout(self.tanh(_attend(hidden[-1], state) + self.to_output(hidden[-1])))
            outputs.append(feed)
        return torch.stack(outputs, dim=1), state._replace(feed=feed, hidden=hidden, cells=cells)

    def token_gates(self, tokens: Tensor) -> Tensor:
        """(T, N) -> (T, N, 4H): what the first layer's gates get from below."""
        return self.from_below[0](self.embedding_dropout(functional.embedding(tokens, self.target_embedding)))

    def recurrent_gates(self, before: list[Tensor], state: LstmState) -> list[Tensor]:
        """(N, 4H) a layer: what its gates get from the step before."""
        return [project(rows) for project, rows in zip(self.from_before, before, strict=True)]

    def hidden_matrices(self) -> list[tuple[nn.Parameter, int]]:
        gated = [*self.encoder.parameters(), *self.from_below.parameters(), *self.from_before.parameters()]
        attention = [*self.to_keys.parameters(), *self.to_values.parameters(), *self.to_output.parameters()]
        return [(weight, 4) for weight in gated if weight.ndim == 2] + [(weight, 1) for weight in attention]

    def cell(self, from_below: Tensor, from_before: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        """c = σ(f) c + σ(i) tanh(g), and h = σ(o) tanh(c)"""
        input_gate, forget_gate, candidate, output_gate = (from_below + from_before).chunk(4, dim=1)
        cell = torch.addcmul(forget_gate.sigmoid() * cell, input_gate.sigmoid(), self.tanh(candidate))
        return output_gate.sigmoid() * self.tanh(cell), cell


def run_encoder(lstm: nn.LSTM, embedded: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    states, (hidden, cells) = lstm(pack_padded_sequence(embedded, lengths, enforce_sorted=False))
    return pad_packed_sequence(states, total_length=len(embedded))[0], hidden, cells


def _join_directions(final: Tensor) -> list[Tensor]:
    """(layers * 2, B, H / 2) -> (B, H) a layer"""
    return [torch.cat([forward, backward], dim=1) for forward, backward in final.unflatten(0, (-1, 2))]


def _attend(queries: Tensor, state: LstmState) -> Tensor:
    """(N, H) -> (N, H): the context, already multiplied by its half of W_c."""
    selection = state.selection
    grid = selection.to_grid(queries) if selection else queries[:, None]  # (B, K, H)
    weights = torch.baddbmm(state.padding, grid, state.keys.mT).softmax(dim=2)  # (B, K, S)
    context = torch.bmm(weights, state.values)
    return selection.to_rows(context) if selection else context[:, 0]
