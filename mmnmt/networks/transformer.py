"""A Transformer whose state is its cached keys and values.

Vaswani and others, Attention Is All You Need (2017), with the norms of Xiong and others (2020).
Shapes: D is the width, A the number of attention heads, and H the width of each.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from mmnmt.errors import UserError, require_range
from mmnmt.networks.contract import Architecture, Network, Selection, register
from mmnmt.networks.positions import RelativePositions, sinusoids

_ACTIVATIONS: dict[str, Any] = {
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
}
_FIRST_ROWS = 256  # of a cache, which then doubles as it fills


@register("transformer")
@dataclass(frozen=True)
class Transformer(Architecture):
    """The defaults are the base model's. The settings from head_width on are for pretrained families.

    Args:
        width: Width of the embeddings and of every layer.
        feed_forward: Inner width of the feed-forward blocks.
        heads: Attention heads.
        source_layers: Layers that read the source.
        target_layers: Layers that write the target.
        dropout: Applied to the embeddings and to each block's output.
        tie_output: Use the target embeddings as the output layer's weights.
        tie_source: Use them for the source too, if the corpus has a joint vocabulary.
        head_width: By default the width over the heads.
        activation: Of the feed-forward blocks.
        gated: Multiply the activation by a second projection.
        bias: Whether the layers' projections have biases.
        norm: Layer norm, or T5's, which only divides by the root mean square.
        norm_first: Normalise each block's input and the last output. Otherwise, each sum after a block.
        embedding_norm: Normalise the embeddings too.
        scale_embeddings: Multiply them by the root of the width.
        scale_output: Divide the last output by it.
        positions: Sinusoids, M2M-100's sinusoids, learned vectors, or T5's biases by distance.
        max_positions: How many vectors are learned, or the largest distance that is told apart.
        position_buckets: How many distances are told apart.
    """

    width: int = 512
    feed_forward: int = 2048
    heads: int = 8
    source_layers: int = 6
    target_layers: int = 6
    dropout: float = 0.1
    tie_output: bool = True
    tie_source: bool = True
    head_width: int | None = None
    activation: Literal["relu", "gelu", "gelu_tanh", "silu"] = "relu"
    gated: bool = False
    bias: bool = True
    norm: Literal["layer", "rms"] = "layer"
    norm_first: bool = True
    embedding_norm: bool = False
    scale_embeddings: bool = True
    scale_output: bool = False
    positions: Literal["sinusoidal", "m2m", "learned", "relative"] = "sinusoidal"
    max_positions: int = 1024
    position_buckets: int = 32

    def __post_init__(self) -> None:
        require_range("width", self.width, 2, 16_384)
        require_range("feed_forward", self.feed_forward, 1, 65_536)
        require_range("heads", self.heads, 1, self.width)
        require_range("source_layers", self.source_layers, 1, 64)
        require_range("target_layers", self.target_layers, 1, 64)
        require_range("dropout", self.dropout, 0, 0.99)
        if self.width % 2 or (self.width % self.heads and not self.head_width):
            raise UserError(f"width must be even and a multiple of the {self.heads} heads, got {self.width}")

    @property
    def attention_width(self) -> int:
        return self.heads * self.head_width if self.head_width else self.width

    @property
    def max_length(self) -> int | None:
        return self.max_positions if self.positions == "learned" else None

    def make_norm(self, is_wanted: bool = True) -> nn.Module:
        if not is_wanted:
            return nn.Identity()
        return nn.LayerNorm(self.width) if self.norm == "layer" else nn.RMSNorm(self.width, eps=1e-6)

    def build(self, source_types: int, target_types: int, joint: bool = False) -> "TransformerNetwork":
        return TransformerNetwork(self, source_types, target_types, joint)


class TransformerState(NamedTuple):
    # By sentence. All of a sentence's hypotheses read the same copy.
    memory: list[Tensor]  # (B, 2, A, S, H) a layer: the source's keys and values
    padding: Tensor  # (B, 1, 1, S), 0 or -inf
    sentences: Tensor  # the ones among them that are still searched. Their memory is never moved
    # By hypothesis. A token's keys and values are never moved: its descendants point to them.
    caches: list[Tensor]  # (R, 2 A H) a layer: one row for each token of any hypothesis so far
    ancestors: Tensor  # (N, T) the cache's rows that make up each prefix
    written: int = 0  # rows of the cache
    selection: Selection | None = None  # None in training, where each sentence has one row

    def select(self, selection: Selection) -> "TransformerState":
        caches, written = self.caches, self.written + len(selection.parents)
        if written > len(caches[0]):
            caches = [old.new_empty(2 * written + _FIRST_ROWS, old.shape[1]) for old in self.caches]
            torch._foreach_copy_(
                [new[: self.written] for new in caches], [old[: self.written] for old in self.caches]
            )
        new_rows = torch.arange(self.written, written, device=self.ancestors.device)  # which the step fills
        ancestors = torch.cat([self.ancestors.index_select(0, selection.parents), new_rows[:, None]], dim=1)
        sentences = selection.remaining(self.sentences)
        return TransformerState(self.memory, self.padding, sentences, caches, ancestors, written, selection)


class TransformerNetwork(Network):
    def __init__(self, settings: Transformer, source_types: int, target_types: int, joint: bool) -> None:
        super().__init__()
        self.settings, width = settings, settings.width
        self.target_embedding = nn.Parameter(torch.empty(target_types, width))
        is_shared = joint and settings.tie_source
        self.source_embedding = (
            self.target_embedding if is_shared else nn.Parameter(torch.empty(source_types, width))
        )
        self.source_layers = nn.ModuleList(EncoderLayer(settings) for _ in range(settings.source_layers))
        self.target_layers = nn.ModuleList(DecoderLayer(settings) for _ in range(settings.target_layers))
        self.source_norm, self.target_norm = (settings.make_norm(settings.norm_first) for _ in range(2))
        self.to_memory = nn.ModuleList(
            nn.Linear(width, 2 * settings.attention_width, settings.bias) for _ in self.target_layers
        )
        self.output = nn.Linear(width, target_types)
        self.source_positions, self.target_positions = _positions(settings, True), _positions(settings, False)
        self.source_embedding_norm = settings.make_norm(settings.embedding_norm)
        self.target_embedding_norm = settings.make_norm(settings.embedding_norm)
        self.dropout = nn.Dropout(settings.dropout)
        if settings.tie_output:
            self.output.weight = self.target_embedding
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)
        for table in self.source_embedding, self.target_embedding:
            nn.init.uniform_(table, -((3 / width) ** 0.5), (3 / width) ** 0.5)

    def start(self, source: Tensor, mask: Tensor) -> TransformerState:
        positions = torch.arange(source.shape[1], device=source.device)
        states = self._embed(source, self.source_embedding, positions, self.source_positions)  # (B, S, D)
        states = self.dropout(self.source_embedding_norm(states))
        bias = padding = states.new_zeros(source.shape).masked_fill(~mask, -torch.inf)[:, None, None]
        if self.settings.positions == "relative":
            bias = padding + self.source_positions(positions, positions)
        for layer in self.source_layers:
            states = layer(states, bias)
        states = self.source_norm(states)
        memory = [_by_head(project(states), self.settings.heads).contiguous() for project in self.to_memory]
        caches = [states.new_empty(0, 2 * self.settings.attention_width) for _ in memory]
        sentences = torch.arange(len(source), device=source.device)
        return TransformerState(memory, padding, sentences, caches, source.new_empty(len(source), 0))

    def advance(self, tokens: Tensor, state: TransformerState) -> tuple[Tensor, TransformerState]:
        length = state.ancestors.shape[1] if state.selection else tokens.shape[1]
        prefix = torch.arange(length, device=tokens.device)
        positions = prefix[length - tokens.shape[1] :]
        states = self._embed(tokens, self.target_embedding, positions, self.target_positions)  # (N, T, D)
        states = self.dropout(self.target_embedding_norm(states))
        # One token at the end of its cache has no future to hide.
        bias = None if state.selection else states.new_full((length, length), -torch.inf).triu(1)
        if self.settings.positions == "relative":
            bias = self.target_positions(positions, prefix) + (0 if bias is None else bias)
        for layer, memory, cache in zip(self.target_layers, state.memory, state.caches, strict=True):
            states = layer(states, bias, cache if state.selection else None, memory, state)
        states = self.target_norm(states)
        return states * self.settings.width**-0.5 if self.settings.scale_output else states, state

    def hidden_matrices(self) -> list[tuple[nn.Parameter, int]]:
        stacked = {"to_qkv": 3, "to_memory": 2, "up": 1 + self.settings.gated}
        return [
            (cast(nn.Parameter, layer.weight), max(stacked.get(part, 1) for part in name.split(".")))
            for name, layer in self.named_modules()
            if isinstance(layer, nn.Linear) and layer is not self.output
        ]

    def _embed(self, tokens: Tensor, table: Tensor, positions: Tensor, learned: Any) -> Tensor:
        # The output layer gives its table a dense gradient anyway, and these rows are added into that.
        is_sparse = self.training and table.is_cpu and table is self.output.weight
        settings, embedded = self.settings, functional.embedding(tokens, table, sparse=is_sparse)
        scale = settings.width**0.5 if settings.scale_embeddings else 1
        if settings.positions == "relative":
            return embedded * scale
        if settings.positions == "learned":
            return torch.add(functional.embedding(positions, learned), embedded, alpha=scale)
        return torch.add(
            sinusoids(positions, settings.width, settings.positions == "m2m"), embedded, alpha=scale
        )


def _positions(settings: Transformer, is_source: bool) -> Any:
    if settings.positions == "relative":
        return RelativePositions(settings.position_buckets, settings.max_positions, settings.heads, is_source)
    if settings.positions == "learned":
        return nn.Parameter(torch.randn(settings.max_positions, settings.width) * 0.02)
    return None


class _Layer(nn.Module):
    def __init__(self, settings: Transformer) -> None:
        super().__init__()
        self.norm_first, self.dropout = settings.norm_first, nn.Dropout(settings.dropout)

    def add(self, block: Any, states: Tensor, *more: Any) -> Tensor:
        """x + block(norm(x)), or norm(x + block(x))"""
        if self.norm_first:
            return states + self.dropout(block(block.norm(states), *more))
        return block.norm(states + self.dropout(block(states, *more)))


class EncoderLayer(_Layer):
    def __init__(self, settings: Transformer) -> None:
        super().__init__(settings)
        self.self_attention, self.feed_forward = SelfAttention(settings), FeedForward(settings)

    def forward(self, states: Tensor, bias: Tensor) -> Tensor:
        return self.add(self.feed_forward, self.add(self.self_attention, states, bias))


class DecoderLayer(_Layer):
    def __init__(self, settings: Transformer) -> None:
        super().__init__(settings)
        self.self_attention, self.cross_attention = SelfAttention(settings), CrossAttention(settings)
        self.feed_forward = FeedForward(settings)

    def forward(
        self,
        states: Tensor,
        bias: Tensor | None,
        cache: Tensor | None,
        memory: Tensor,
        state: TransformerState,
    ) -> Tensor:
        states = self.add(self.self_attention, states, bias, cache, state.ancestors)
        states = self.add(self.cross_attention, states, memory, state)
        return self.add(self.feed_forward, states)


class Attention(nn.Module):
    """softmax(Q Kᵀ / √H + bias) V in each head. The bias is -inf on what must not be seen."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads

    def forward(self, queries: Tensor, keys_and_values: Tensor, bias: Tensor | None) -> Tensor:
        """(N, T, A H) and (N, 2, A, S, H) -> (N, T, A H)"""
        keys, values = keys_and_values.unbind(1)
        queries = queries.unflatten(2, (self.heads, -1)).transpose(1, 2)  # (N, A, T, H)
        return self.attend(queries, keys, values, bias).transpose(1, 2).flatten(2)

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
        return functional.scaled_dot_product_attention(queries, keys, values, mask)

    def over_prefix(self, queries: Tensor, cache: Tensor, ancestors: Tensor, bias: Tensor | None) -> Tensor:
        """In search, each hypothesis's (N, 1, A H) query reads its own ancestors."""
        keys_and_values = functional.embedding(ancestors, cache)  # (N, T, 2 A H)
        return self(queries, _by_head(keys_and_values, self.heads), bias)

    def over_source(self, queries: Tensor, memory: Tensor, state: TransformerState) -> Tensor:
        """In search, a sentence's K hypotheses are K queries of one source: (N, 1, A H) -> (B, K, A H)."""
        selection, padding = cast(Selection, state.selection), state.padding
        if len(state.sentences) < len(memory):
            memory, padding = memory[state.sentences], padding[state.sentences]
        return selection.to_rows(self(selection.to_grid(queries[:, 0]), memory, padding))[:, None]


class SelfAttention(nn.Module):
    def __init__(self, settings: Transformer) -> None:
        super().__init__()
        self.inner, self.heads = settings.attention_width, settings.heads
        self.norm, self.attention = settings.make_norm(), Attention(settings.heads)
        self.to_qkv = nn.Linear(settings.width, 3 * self.inner, settings.bias)
        self.out = nn.Linear(self.inner, settings.width, settings.bias)

    def forward(
        self, states: Tensor, bias: Tensor | None, cache: Tensor | None = None, ancestors: Any = None
    ) -> Tensor:
        queries, keys_and_values = self.to_qkv(states).split([self.inner, 2 * self.inner], dim=2)
        if cache is None:
            return self.out(self.attention(queries, _by_head(keys_and_values, self.heads), bias))
        cache.index_copy_(0, ancestors[:, -1], keys_and_values[:, 0].to(cache.dtype))
        return self.out(self.attention.over_prefix(queries, cache, ancestors, bias))


class CrossAttention(nn.Module):
    def __init__(self, settings: Transformer) -> None:
        super().__init__()
        self.norm, self.attention = settings.make_norm(), Attention(settings.heads)
        self.to_queries = nn.Linear(settings.width, settings.attention_width, settings.bias)
        self.out = nn.Linear(settings.attention_width, settings.width, settings.bias)

    def forward(self, states: Tensor, memory: Tensor, state: TransformerState) -> Tensor:
        queries = self.to_queries(states)
        if state.selection is None:
            return self.out(self.attention(queries, memory, state.padding))
        return self.out(self.attention.over_source(queries, memory, state))


class FeedForward(nn.Module):
    def __init__(self, settings: Transformer) -> None:
        super().__init__()
        self.norm, self.activation, self.gated = (
            settings.make_norm(),
            _ACTIVATIONS[settings.activation],
            settings.gated,
        )
        self.up = nn.Linear(settings.width, settings.feed_forward * (1 + settings.gated), settings.bias)
        self.down = nn.Linear(settings.feed_forward, settings.width, settings.bias)

    def forward(self, states: Tensor) -> Tensor:
        if not self.gated:
            return self.down(self.activation(self.up(states)))
        gates, values = self.up(states).chunk(2, dim=2)
        return self.down(self.activation(gates) * values)


def _by_head(keys_and_values: Tensor, heads: int) -> Tensor:
    """(N, T, 2 A H) -> (N, 2, A, T, H)"""
    return keys_and_values.unflatten(2, (2, heads, -1)).permute(0, 2, 3, 1, 4)
