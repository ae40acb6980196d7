"""A pre-norm Transformer whose state is its cached keys and values.

Vaswani and others, Attention Is All You Need (2017); the norms stand as in Xiong and others (2020).
Shapes: D is the width, and A the number of attention heads.
"""

from dataclasses import dataclass
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from mmnmt.errors import UserError, require_range
from mmnmt.networks.contract import Architecture, Network, Selection, register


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


class TransformerState(NamedTuple):
    # By sentence. All of a sentence's hypotheses read the same copy.
    memory: list[Tensor]  # (B, 2, A, S, D / A) a layer: the source's keys and values
    padding: Tensor  # (B, 1, 1, S), 0 or -inf
    # By hypothesis. Time comes first, so that one copy both picks the parents and makes room for a step.
    caches: list[Tensor]  # (T, N, 2 D) a layer: the prefix's keys and values
    selection: Selection | None = None  # None in training, where each sentence has one row

    def select(self, selection: Selection) -> "TransformerState":
        caches = [
            cache.new_empty(len(cache) + 1, len(selection.parents), cache.shape[2]) for cache in self.caches
        ]
        for old, new in zip(self.caches, caches, strict=True):
            torch.index_select(old, 1, selection.parents, out=new[:-1])  # the step fills the last position
        memory = list(map(selection.remaining, self.memory))
        return TransformerState(memory, selection.remaining(self.padding), caches, selection)


class TransformerNetwork(Network):
    def __init__(self, settings: Transformer, source_types: int, target_types: int, joint: bool) -> None:
        super().__init__()
        width = settings.width
        self.width, self.heads = width, settings.heads
        self.target_embedding = nn.Parameter(torch.empty(target_types, width))
        is_shared = joint and settings.tie_source
        self.source_embedding = (
            self.target_embedding if is_shared else nn.Parameter(torch.empty(source_types, width))
        )
        self.source_layers = nn.ModuleList(EncoderLayer(settings) for _ in range(settings.source_layers))
        self.target_layers = nn.ModuleList(DecoderLayer(settings) for _ in range(settings.target_layers))
        self.source_norm, self.target_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.to_memory = nn.ModuleList(nn.Linear(width, 2 * width) for _ in self.target_layers)
        self.output = nn.Linear(width, target_types)
        self.dropout = nn.Dropout(settings.dropout)
        if settings.tie_output:
            self.output.weight = self.target_embedding
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)
        for table in self.source_embedding, self.target_embedding:
            nn.init.uniform_(table, -((3 / width) ** 0.5), (3 / width) ** 0.5)

    def start(self, source: Tensor, mask: Tensor) -> TransformerState:
        states = self._embed(source, self.source_embedding, 0)  # (B, S, D)
        padding = states.new_zeros(source.shape).masked_fill(~mask, -torch.inf)[:, None, None]
        for layer in self.source_layers:
            states = layer(states, padding)
        states = self.source_norm(states)
        memory = [_by_head(project(states), self.heads).contiguous() for project in self.to_memory]
        return TransformerState(
            memory, padding, [states.new_empty(0, len(states), 2 * self.width) for _ in memory]
        )

    def advance(self, tokens: Tensor, state: TransformerState) -> tuple[Tensor, TransformerState]:
        position = len(state.caches[0]) - 1 if state.selection else 0
        states = self._embed(tokens, self.target_embedding, position)  # (N, T, D)
        # One token at the end of its cache has no future to hide.
        future = None if state.selection else states.new_full([tokens.shape[1]] * 2, -torch.inf).triu(1)
        for layer, memory, cache in zip(self.target_layers, state.memory, state.caches, strict=True):
            states = layer(states, future, cache if state.selection else None, memory, state)
        return self.target_norm(states), state

    def hidden_matrices(self) -> list[tuple[nn.Parameter, int]]:
        layers = [(name, layer) for name, layer in self.named_modules() if isinstance(layer, nn.Linear)]
        return [
            (cast(nn.Parameter, layer.weight), 3 if "to_qkv" in name else 2 if "to_memory" in name else 1)
            for name, layer in layers
            if layer is not self.output
        ]

    def _embed(self, tokens: Tensor, table: Tensor, first_position: int) -> Tensor:
        width, device = self.width, tokens.device
        positions = torch.arange(first_position, first_position + tokens.shape[1], device=device)
        angles = positions[:, None] * 10_000 ** (torch.arange(0, width, 2, device=device) / -width)
        sinusoids = torch.cat([angles.sin(), angles.cos()], dim=1)  # (T, D)
        return self.dropout(torch.add(sinusoids, functional.embedding(tokens, table), alpha=width**0.5))


class EncoderLayer(nn.Module):
    def __init__(self, settings: Transformer) -> None:
        super().__init__()
        self.self_attention, self.feed_forward = SelfAttention(settings), FeedForward(settings)
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, states: Tensor, padding: Tensor) -> Tensor:
        states = states + self.dropout(self.self_attention(states, padding))
        return states + self.dropout(self.feed_forward(states))


class DecoderLayer(nn.Module):
    def __init__(self, settings: Transformer) -> None:
        super().__init__()
        self.self_attention, self.cross_attention = SelfAttention(settings), CrossAttention(settings)
        self.feed_forward, self.dropout = FeedForward(settings), nn.Dropout(settings.dropout)

    def forward(
        self,
        states: Tensor,
        future: Tensor | None,
        cache: Tensor | None,
        memory: Tensor,
        state: TransformerState,
    ) -> Tensor:
        states = states + self.dropout(self.self_attention(states, future, cache))
        states = states + self.dropout(self.cross_attention(states, memory, state.padding, state.selection))
        return states + self.dropout(self.feed_forward(states))


class Attention(nn.Module):
    """softmax(Q Kᵀ / √d + mask) V in each head"""

    def forward(self, queries: Tensor, keys_and_values: Tensor, mask: Tensor | None) -> Tensor:
        """(N, T, D) and (N, 2, A, S, D / A) -> (N, T, D)"""
        keys, values = keys_and_values.unbind(1)
        queries = queries.unflatten(2, (keys.shape[1], -1)).transpose(1, 2)  # (N, A, T, D / A)
        return self.attend(queries, keys, values, mask).transpose(1, 2).flatten(2)

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
        return functional.scaled_dot_product_attention(queries, keys, values, mask)


class SelfAttention(nn.Module):
    def __init__(self, settings: Transformer) -> None:
        super().__init__()
        width = settings.width
        self.width, self.heads = width, settings.heads
        self.norm, self.attention = nn.LayerNorm(width), Attention()
        self.to_qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, states: Tensor, mask: Tensor | None, cache: Tensor | None = None) -> Tensor:
        queries, keys_and_values = self.to_qkv(self.norm(states)).split([self.width, 2 * self.width], dim=2)
        if cache is not None:
            cache[-1] = keys_and_values[:, 0]
            keys_and_values = cache.transpose(0, 1)  # (N, T, 2 D), the whole prefix's
        return self.out(self.attention(queries, _by_head(keys_and_values, self.heads), mask))


class CrossAttention(nn.Module):
    def __init__(self, settings: Transformer) -> None:
        super().__init__()
        width = settings.width
        self.norm, self.attention = nn.LayerNorm(width), Attention()
        self.to_queries, self.out = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, states: Tensor, memory: Tensor, padding: Tensor, selection: Selection | None) -> Tensor:
        queries = self.to_queries(self.norm(states))
        if selection is None:
            return self.out(self.attention(queries, memory, padding))
        # A sentence's K hypotheses are K queries of one source: (N, 1, D) -> (B, K, D) and back.
        context = self.attention(selection.to_grid(queries[:, 0]), memory, padding)
        return self.out(selection.to_rows(context)[:, None])


class FeedForward(nn.Module):
    def __init__(self, settings: Transformer) -> None:
        super().__init__()
        width, inner = settings.width, settings.feed_forward
        self.norm, self.up, self.down = nn.LayerNorm(width), nn.Linear(width, inner), nn.Linear(inner, width)

    def forward(self, states: Tensor) -> Tensor:
        return self.down(self.up(self.norm(states)).relu())


def _by_head(keys_and_values: Tensor, heads: int) -> Tensor:
    """(N, T, 2 D) -> (N, 2, A, T, D / A)"""
    return keys_and_values.unflatten(2, (2, heads, -1)).permute(0, 2, 3, 1, 4)
