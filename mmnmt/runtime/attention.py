"""Faster forms of attention. Shapes are as in `networks/transformer.py`."""

import threading

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from mmnmt.networks.transformer import Attention, TransformerState
from mmnmt.runtime.private_operators import sampled_products, works

_CHOOSING_BACKENDS = threading.Lock()
_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_WIDE_BEAM = 24  # from here on, a sentence's queries are enough for a dense product


class FastAttention(Attention):
    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
        if not queries.is_cpu:
            # Not cuDNN's, which builds a plan for each new shape, at about a second each.
            with _CHOOSING_BACKENDS, sdpa_kernel(_BACKENDS):
                return super().attend(queries, keys, values, mask)
        # torch's fused kernel is made for long sequences, and its bfloat16 form is seven times slower here.
        scale = queries.shape[3] ** -0.5
        if torch.compiler.is_compiling():  # it makes loops of these sums, with no product held in memory
            scores = (queries[:, :, :, None] * keys[:, :, None]).sum(dim=4) * scale  # (N, A, T, S)
            weights = (scores if mask is None else scores + mask).softmax(dim=3)
            return (weights[..., None] * values[:, :, None]).sum(dim=3)
        keys, values = keys.to(queries.dtype), values.to(queries.dtype)
        scores = (keys @ queries.mT).float() * scale  # keys first: softmax is slow along a short last axis
        return (scores if mask is None else scores + mask.mT).softmax(dim=2).mT @ values

    def over_prefix(self, queries: Tensor, cache: Tensor, ancestors: Tensor, bias: Tensor | None) -> Tensor:
        if torch.compiler.is_compiling():  # its loops follow the axes, so these keep the cache's order
            keys, values = functional.embedding(ancestors, cache).unflatten(2, (2, self.heads, -1)).unbind(2)
            scores = (queries.unflatten(2, keys.shape[2:]) * keys).sum(dim=3) * keys.shape[3] ** -0.5
            weights = (scores if bias is None else scores + bias[:, :, 0].mT).softmax(dim=1)  # (N, T, A)
            return (weights[..., None] * values).sum(dim=1).flatten(1)[:, None]
        if not _has_sparse_products(cache):
            return super().over_prefix(queries, cache, ancestors, bias)
        keys = torch.add(torch.arange(self.heads)[:, None], ancestors[:, None], alpha=2 * self.heads)
        return _attend_in_place(queries, cache, keys, self.heads, bias)

    def over_source(self, queries: Tensor, memory: Tensor, state: TransformerState) -> Tensor:
        assert state.selection is not None
        width, length = state.selection.rows.shape[1], memory.shape[3]
        if not torch.compiler.is_compiling() and (width >= _WIDE_BEAM or not _has_sparse_products(memory)):
            return super().over_source(queries, memory, state)
        sentences = state.sentences[state.selection.slots // width]  # (N,), so empty slots cost nothing
        if torch.compiler.is_compiling():
            return self(queries, memory[sentences], state.padding[sentences])
        size = self.heads * length  # of a sentence's keys
        keys = torch.add(torch.arange(size).view(-1, length), sentences[:, None, None], alpha=2 * size)
        return _attend_in_place(queries, memory, keys, size, state.padding.index_select(0, sentences))


def _has_sparse_products(table: Tensor) -> bool:
    return table.is_cpu and table.dtype == torch.float32 and works(sampled_products)


def _attend_in_place(
    queries: Tensor, table: Tensor, keys: Tensor, to_value: int, bias: Tensor | None
) -> Tensor:
    """Attention as two sparse products, which copy no key and no value.

    `table` is read as rows of H. `keys` is (N, A, T) row numbers, and a key's value lies `to_value` rows on.
    """
    rows, heads, length = keys.shape
    queries = queries.reshape(rows * heads, -1)
    table, columns = table.view(-1, queries.shape[1]), keys.flatten()
    starts = torch.arange(0, len(columns) + 1, length)
    scores = sampled_products(queries, table, starts, columns, queries.shape[1] ** -0.5)
    if bias is not None:
        scores.view(keys.shape).add_(bias[:, :, 0])
    weights = scores.view(-1, length).T.softmax(dim=0).T.flatten()  # softmax is slow along a short last axis
    context = functional.embedding_bag(
        columns, table[to_value:], starts, mode="sum", per_sample_weights=weights, include_last_offset=True
    )
    return context.view(rows, 1, -1)
