"""A pre-norm Transformer whose state is its cached keys and values.

Vaswani and others, Attention Is All You Need (2017); the norms stand as in Xiong and others (2020).
Shapes: D is the width, and A the number of attention heads.
"""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mmnmt.errors import UserError, require_range
from mmnmt.networks.contract import Architecture, Network, Selection, register
from mmnmt.networks.kernels import attention, dropout
from mmnmt.networks.linear import Linear
from mmnmt.text.subwords import PAD


@register("transformer")
@dataclass(frozen=True)
class Transformer(Architecture):
    """The defaults are the base model's.

    Args:
        width: Width of the embeddings and of every layer.
        feed_forward: Inner width of the feed-forward blocks.
        heads: Attention heads.
        source_layers: Layers that read the source.
        target_layers: Layers that write the target.
        dropout: Applied to the embeddings and to each block's output.
        tie_output: Use the target embeddings as the output layer's weights.
        tie_source: Use them for the source too, if the corpus has a joint vocabulary.
    """

    width: int = 512
    feed_forward: int = 2048
    heads: int = 8
    source_layers: int = 6
    target_layers: int = 6
    dropout: float = 0.1
    tie_output: bool = True
    tie_source: bool = True

    def __post_init__(self) -> None:
        require_range("width", self.width, 2, 16_384)
        require_range("feed_forward", self.feed_forward, 1, 65_536)
        require_range("heads", self.heads, 1, self.width)
        require_range("source_layers", self.source_layers, 1, 64)
        require_range("target_layers", self.target_layers, 1, 64)
        require_range("dropout", self.dropout, 0, 0.99)
        if self.width % 2 or self.width % self.heads:
            raise UserError(f"width must be even and a multiple of the {self.heads} heads, got {self.width}")

    def build(self, source_types: int, target_types: int, joint: bool = False) -> "TransformerNetwork":
        return TransformerNetwork(self, source_types, target_types, joint)


@dataclass(frozen=True)
class TransformerState:
    # By sentence. All of a sentence's hypotheses read the same copy.
    memory: list[Tensor]  # (B, 2, A, S, D / A) a layer: the source's keys and values
    padding: Tensor  # (B, 1, 1, S), 0 or -inf
    # By hypothesis. Time comes first, so that one copy both picks the parents and makes room for a step.
    past: list[Tensor] | None = None  # (T, N, 2 D) a layer: the prefix's keys and values
    parents: Tensor | None = None  # (N,) rows of `past`, still to be picked
    selection: Selection | None = None

    def select(self, selection: Selection) -> "TransformerState":
        memory, padding = self.memory, self.padding
        if selection.sentences is not None:
            padding, *memory = (part.index_select(0, selection.sentences) for part in (padding, *memory))
        return TransformerState(memory, padding, self.past, selection.parents, selection)


class TransformerNetwork(Network):
    def __init__(self, settings: Transformer, source_types: int, target_types: int, joint: bool) -> None:
        super().__init__()
        self.settings = settings
        width = settings.width
        self.target_embedding = nn.Parameter(torch.empty(target_types, width))
        is_shared = joint and settings.tie_source
        self.source_embedding = (
            self.target_embedding if is_shared else nn.Parameter(torch.empty(source_types, width))
        )
        self.source_layers: Any = nn.ModuleList(_Layer(settings) for _ in range(settings.source_layers))
        self.target_layers: Any = nn.ModuleList(_Layer(settings, True) for _ in range(settings.target_layers))
        self.source_norm, self.target_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.to_memory = nn.ModuleList(Linear(width, 2 * width) for _ in self.target_layers)
        self.output = Linear(width, target_types)
        if settings.tie_output:
            self.output.weight = self.target_embedding
        for layer in self.modules():
            if isinstance(layer, Linear) and layer.bias is not None:
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)
        for table in self.source_embedding, self.target_embedding:
            nn.init.uniform_(table, -((3 / width) ** 0.5), (3 / width) ** 0.5)

    def start(self, source: Tensor) -> TransformerState:
        states = self._embed(source, self.source_embedding, 0)  # (B, S, D)
        padding = states.new_zeros(source.shape).masked_fill_(source == PAD, -torch.inf)[:, None, None]
        for layer in self.source_layers:
            states = layer.read_source(states, padding)
        states = self.source_norm(states)
        memory = [_keys_and_values(project(states), self.settings.heads) for project in self.to_memory]
        return TransformerState([part.contiguous() for part in memory], padding)

    def advance(self, tokens: Tensor, state: TransformerState) -> tuple[Tensor, TransformerState]:
        before, count = len(state.past[0]) if state.past else 0, tokens.shape[1]
        states = self._embed(tokens, self.target_embedding, before)  # (N, T, D)
        future = None
        if count > 1:
            future = states.new_full((count, before + count), -torch.inf).triu_(before + 1)
        past = []
        for depth, layer in enumerate(self.target_layers):
            states, cache = layer.write_target(states, state, depth, future)
            past.append(cache)
        return self.target_norm(states), replace(state, past=past, parents=None)

    def hidden_matrices(self) -> list[tuple[nn.Parameter, int]]:
        layers = {name: layer for name, layer in self.named_modules() if isinstance(layer, Linear)}
        stacked = {"to_own": 3, "to_memory": 2}
        return [
            (layer.weight, max(stacked.get(part, 1) for part in name.split(".")))
            for name, layer in layers.items()
            if layer is not self.output
        ]

    def _embed(self, tokens: Tensor, table: Tensor, first_position: int) -> Tensor:
        width, device = self.settings.width, tokens.device
        positions = torch.arange(first_position, first_position + tokens.shape[1], device=device)
        angles = positions[:, None] * 10_000 ** (torch.arange(0, width, 2, device=device) / -width)
        waves = torch.cat([angles.sin(), angles.cos()], dim=1)  # (T, D)
        embedded = torch.add(waves, functional.embedding(tokens, table), alpha=width**0.5)
        return dropout(embedded, self.settings.dropout, self.training)


class _Layer(nn.Module):
    """Attention to its own side, then for a target layer attention to the source, then a feed-forward."""

    def __init__(self, settings: Transformer, is_target: bool = False) -> None:
        super().__init__()
        width, self.heads, self.dropout = settings.width, settings.heads, settings.dropout
        self.own_norm = nn.LayerNorm(width)
        self.to_own, self.from_own = Linear(width, 3 * width), Linear(width, width)
        if is_target:
            self.source_norm = nn.LayerNorm(width)
            self.to_source, self.from_source = Linear(width, width), Linear(width, width)
        self.inner_norm = nn.LayerNorm(width)
        self.widen, self.narrow = Linear(width, settings.feed_forward), Linear(settings.feed_forward, width)

    def read_source(self, states: Tensor, padding: Tensor) -> Tensor:
        queries, own = self._project(states)
        context = self._attend(queries, _keys_and_values(own, self.heads), padding)
        return self._feed_forward(self._add(states, self.from_own(context)))

    def write_target(
        self, states: Tensor, state: TransformerState, depth: int, future: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Also gives the layer's keys and values, the new positions' included."""
        queries, own = self._project(states)
        cache = own.transpose(0, 1)  # (N, T, 2 D) -> (T, N, 2 D)
        if state.past:
            cache = _extended(state.past[depth], state.parents, cache)
        context = self._attend(queries, _keys_and_values(cache.transpose(0, 1), self.heads), future)
        states = self._add(states, self.from_own(context))

        queries, selection = self.to_source(self.source_norm(states)), state.selection
        if selection:  # (N, T, D) -> (B, K * T, D)
            sentences = len(state.padding)
            queries = selection.to_grid(queries.flatten(1), sentences).view(sentences, -1, states.shape[2])
        context = self._attend(queries, state.memory[depth], state.padding)
        if selection:
            context = selection.from_grid(context.view(sentences, selection.width, -1)).view_as(states)
        return self._feed_forward(self._add(states, self.from_source(context))), cache

    def _project(self, states: Tensor) -> tuple[Tensor, ...]:
        """Queries (N, T, D), and keys beside values (N, T, 2 D)."""
        width = states.shape[2]
        return self.to_own(self.own_norm(states)).split([width, 2 * width], dim=2)

    def _attend(self, queries: Tensor, keys_and_values: Tensor, mask: Tensor | None) -> Tensor:
        by_head = queries.unflatten(2, (self.heads, -1)).transpose(1, 2)  # (N, T, D) -> (N, A, T, D / A)
        keys, values = keys_and_values.unbind(1)
        return attention(by_head, keys, values, mask).transpose(1, 2).flatten(2)

    def _feed_forward(self, states: Tensor) -> Tensor:
        return self._add(states, self.narrow(self.widen(self.inner_norm(states)).relu()))

    def _add(self, states: Tensor, change: Tensor) -> Tensor:
        return states + dropout(change, self.dropout, self.training)


def _keys_and_values(both: Tensor, heads: int) -> Tensor:
    """(N, T, 2 D) -> (N, 2, A, T, D / A)"""
    return both.unflatten(2, (2, heads, -1)).permute(0, 2, 3, 1, 4)


def _extended(past: Tensor, parents: Tensor | None, new: Tensor) -> Tensor:
    if parents is None:
        return torch.cat([past, new])
    cache = new.new_empty(len(past) + len(new), *new.shape[1:])
    torch.index_select(past, 1, parents, out=cache[: len(past)])
    cache[len(past) :] = new
    return cache
