"""The ways in which a Transformer learns of word order."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional


def sinusoids(positions: Tensor, width: int, as_in_m2m: bool) -> Tensor:
    """(T,) -> (T, D). M2M-100 counts from 2, and its slowest wave has a period of exactly 2π · 10,000."""
    steps = torch.arange(width // 2, device=positions.device) / (width // 2 - as_in_m2m)
    angles = (positions + 2 * as_in_m2m)[:, None] * 10_000**-steps
    return torch.cat([angles.sin(), angles.cos()], dim=1)


class RelativePositions(nn.Module):
    """A bias on each head's attention scores, by distance. Raffel and others, T5 (2020).

    Near distances have a bucket each, and farther ones share buckets of logarithmic size.
    """

    def __init__(self, buckets: int, max_distance: int, heads: int, bidirectional: bool) -> None:
        super().__init__()
        self.max_distance, self.bidirectional = max_distance, bidirectional
        self.weight = nn.Parameter(torch.zeros(buckets, heads))

    def forward(self, queries: Tensor, keys: Tensor) -> Tensor:
        """(T,) and (S,) positions -> (1, A, T, S)"""
        behind = queries[:, None] - keys
        count = len(self.weight) // (1 + self.bidirectional)  # for each direction
        distances, near = behind.abs() if self.bidirectional else behind.clamp(min=0), count // 2
        share = (distances.clamp(min=near) / near).log() / math.log(self.max_distance / near)
        far = (near + (share * (count - near)).long()).clamp(max=count - 1)
        buckets = distances.where(distances < near, far) + (behind < 0) * (count * self.bidirectional)
        return functional.embedding(buckets, self.weight).permute(2, 0, 1)[None]
