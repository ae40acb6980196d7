"""A top-k that never sorts the whole vocabulary: the K best tokens lie in the K best blocks of it."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional


def block_top_k(offsets: Tensor, values: Tensor, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The K largest of each sentence's `offsets[slot] + values[rows[slot], token]`, with slots and tokens.

    `values` is (N, V), and all else (B, K). It equals a plain `topk` over (B, K * V).
    """
    peaks = reduce_blocks(values, lambda blocks: blocks.amax(dim=2))  # (N, blocks)
    _, slots, blocks = top_k(offsets[..., None] + peaks[rows])
    tokens, inside = read_blocks(values, rows.gather(1, slots), blocks)  # (B, K, size)
    best, chosen, places = top_k(offsets.gather(1, slots)[..., None] + inside)
    return best, slots.gather(1, chosen), tokens[..., 0].gather(1, chosen) + places


def top_k(grid: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """(B, K, C) -> the K largest of each sentence, with their places on the second axis and the third."""
    _, width, columns = grid.shape
    values, places = grid.flatten(1).topk(width, sorted=False)
    return values, places // columns, places % columns


def reduce_blocks(values: Tensor, reduce: Callable[[Tensor], Tensor]) -> Tensor:
    """(N, V) -> (N, blocks). `reduce` takes (N, blocks, size). The last block may be short."""
    size = _block_size(values)
    if torch.compiler.is_compiling():  # it serves every V, and pads with no copy
        blocks = (values.shape[1] + size - 1) // size
        padded = functional.pad(values, (0, blocks * size - values.shape[1]), value=-torch.inf)
        return reduce(padded.unflatten(1, (blocks, size)))
    whole = values.shape[1] // size * size
    reduced = reduce(values[:, :whole].unflatten(1, (-1, size)))
    return reduced if whole == values.shape[1] else torch.cat([reduced, reduce(values[:, None, whole:])], 1)


def read_blocks(values: Tensor, rows: Tensor, blocks: Tensor) -> tuple[Tensor, Tensor]:
    """The tokens in (B, K) blocks of these rows, and their values: both (B, K, size). Past V it is -inf."""
    size, types = _block_size(values), values.shape[1]
    tokens = blocks[..., None] * size + torch.arange(size, device=values.device)
    places = rows[..., None] * types + tokens.clamp(max=types - 1)
    inside = values.flatten().gather(0, places.flatten()).view_as(tokens)
    return tokens, inside.masked_fill_(tokens >= types, -torch.inf)


def _block_size(values: Tensor) -> int:
    """A power of two near √V, which balances the two top-ks. A compiled step has one size for every V."""
    return 64 if torch.compiler.is_compiling() else 1 << (int(values.shape[1]).bit_length() // 2)
