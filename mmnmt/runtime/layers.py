"""Faster forms of a network's layers. Each is a subclass with the same weights and the same results."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mmnmt.networks.contract import Network
from mmnmt.networks.lstm import LstmNetwork, LstmState
from mmnmt.runtime.attention import FastAttention
from mmnmt.runtime.linear import DeferredLinear

_MINUS_ONE = torch.tensor(-1.0)
_CHANGING_SETTINGS = threading.Lock()


def _is_eager_cpu(values: Tensor) -> bool:
    """A compiler fuses the plain form, and cannot follow sizes that depend on values."""
    return values.is_cpu and not torch.compiler.is_compiling()


class FastTanh(nn.Tanh):
    def forward(self, values: Tensor) -> Tensor:
        if not _is_eager_cpu(values) or values.dtype != torch.float32:
            return values.tanh()
        # 2 sigmoid(2x) - 1: torch vectorises sigmoid itself, but leaves tanh to MKL.
        return torch.add(_MINUS_ONE, (values + values).sigmoid_(), alpha=2)


class FastDropout(nn.Dropout):
    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self.p):
            return values
        if not values.is_cpu:
            return super().forward(values)
        # Drawing is the cost, so each 64-bit draw decides four units.
        draws = torch.empty(math.ceil(values.numel() / 4), dtype=torch.int64).random_(-(2**63), None)
        units = draws.view(torch.int16)[: values.numel()].view(values.shape)
        keep = units.float().sub_(round(self.p * 2**16) - 2**15 - 1).clamp_(0, 1)
        return values * keep.div_(1 - self.p).to(values.dtype)


class Float32Lstm(nn.LSTM):
    """On a GPU, autocast would run it in unscaled float16 whatever was asked, and cuDNN would use TF32."""

    def forward(self, inputs: Any, start: Any = None) -> Any:
        weight: Any = self.weight_ih_l0
        if weight.is_cpu:
            return super().forward(inputs, start)
        with (
            torch.autocast(weight.device.type, enabled=False),
            nullcontext() if self.training else _no_tf32(),
        ):
            return super().forward(inputs, start)


@contextmanager
def _no_tf32() -> Iterator[None]:
    """torch has only a process-wide setting, so it is put back at once."""
    settings: Any = torch.backends.cudnn.rnn
    with _CHANGING_SETTINGS:
        before, settings.fp32_precision = settings.fp32_precision, "ieee"
        try:
            yield
        finally:
            settings.fp32_precision = before


class FastLstmNetwork(LstmNetwork):
    """A CPU pays for arithmetic, so it skips equal rows. A GPU would pay more for finding them."""

    def encode(self, embedded: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        if not embedded.is_cpu:
            return super().encode(embedded, lengths)
        # Neighbours of equal length go through together: that needs no packing, which is slow on CPUs.
        parts, first = [], 0
        for length, run in groupby(lengths.tolist()):
            last = first + len(list(run))
            states, (hidden, cells) = self.encoder(embedded[:length, first:last])
            parts.append((functional.pad(states, (0, 0, 0, 0, 0, len(embedded) - length)), hidden, cells))
            first = last
        states, hidden, cells = (torch.cat(part, dim=1) for part in zip(*parts, strict=True))
        return states, hidden, cells

    def token_gates(self, tokens: Tensor) -> Tensor:
        if not _is_eager_cpu(tokens) or (self.training and self.embedding_dropout.p):
            return super().token_gates(tokens)
        distinct, places = tokens.unique(return_inverse=True)
        return functional.embedding(places, super().token_gates(distinct))

    def recurrent_gates(self, before: list[Tensor], state: LstmState) -> list[Tensor]:
        if state.selection is None or not _is_eager_cpu(before[0]):
            return super().recurrent_gates(before, state)
        # Hypotheses with one parent have the same step before.
        parents = state.selection.parents.numpy()
        child = np.full(parents.max() + 1, -1)  # one of each parent's
        child[parents] = np.arange(len(parents))
        chosen, places = map(torch.from_numpy, (child[child >= 0], (child >= 0).cumsum()[parents] - 1))
        gates = super().recurrent_gates([rows.index_select(0, chosen) for rows in before], state)
        return [rows.index_select(0, places) for rows in gates]

    def cell(self, from_below: Tensor, from_before: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        if torch.is_grad_enabled() or not _is_eager_cpu(cell) or from_before.dtype != torch.float32:
            return super().cell(from_below, from_before, cell)
        # In place, with one sigmoid for all four gates: tanh(g) = 2 σ(2g) - 1.
        input_gate, forget_gate, candidate, output_gate = from_before.add_(from_below).chunk(4, dim=1)
        candidate.add_(candidate)
        from_before.sigmoid_()
        cell = (forget_gate * cell).addcmul_(input_gate, candidate, value=2).sub_(input_gate)
        return self.tanh(cell).mul_(output_gate), cell

    def input_bounds(self) -> dict[nn.Module, float]:
        """The largest magnitude that each layer's input can have, which int8 then need not measure."""
        # Every input but the embeddings has come through a tanh.
        bounds: dict[nn.Module, float] = {own: 1.0 for own in self.modules() if isinstance(own, nn.Linear)}
        return bounds | {self.from_below[0]: float(self.target_embedding.abs().max())}


_FASTER: dict[type, type] = {
    kind.__mro__[1]: kind
    for kind in (FastTanh, FastDropout, FastAttention, Float32Lstm, FastLstmNetwork, DeferredLinear)
}


def accelerate(network: Network) -> Network:
    """Change each layer's class in place. A user's own subclasses stay as they are."""
    for layer in network.modules():
        layer.__class__ = _FASTER.get(type(layer), type(layer))
    return network
