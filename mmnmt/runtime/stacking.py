"""M members of one shape as one network, so that a GPU launches as many kernels for them as for one.

The members' rows stand one below the other, in a batch M times as large. Each layer holds all M weights and
applies each to its own rows. So the network's own code runs unchanged, and never learns of it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mmnmt.networks.contract import Architecture, Network, Selection, State, to_device
from mmnmt.networks.lstm import Lstm, LstmNetwork, run_encoder
from mmnmt.networks.transformer import Transformer, TransformerNetwork
from mmnmt.runtime.packed import FloatLinear
from mmnmt.search.ensemble import Averaging


def can_stack(architecture: Architecture | None) -> bool:
    """Not a plug-in's network, nor one with weights for its positions or with another kind of norm."""
    if type(architecture) is Transformer:
        return architecture.positions in ("sinusoidal", "m2m") and architecture.norm == "layer"
    return type(architecture) is Lstm


def stack(networks: Sequence[Network], device: torch.device, dtype: torch.dtype) -> Network:
    """The first network, with every member's weights in it. Its linear layers compute in `dtype`."""
    first: Any = networks[0]
    assert type(first) in (LstmNetwork, TransformerNetwork)
    for name, layer in list(first.named_modules()):
        layers = [network.get_submodule(name) for network in networks]
        if isinstance(layer, nn.Linear | nn.LayerNorm):
            weights = torch.stack([own.weight for own in layers]).to(device)  # type: ignore[misc]
            no_bias = layer.weight.new_zeros(len(layer.weight))
            biases = torch.stack([no_bias if own.bias is None else own.bias for own in layers]).to(device)  # type: ignore[misc]
            if isinstance(layer, nn.Linear):
                first.set_submodule(name, _StackedLinear(weights.to(dtype), biases.to(dtype)))
            else:
                first.set_submodule(name, _StackedNorm(weights, biases, layer.eps))
    for name in "source_embedding", "target_embedding":  # (M * V, E): member m's ids start at m * V
        setattr(first, name, nn.Parameter(torch.cat([getattr(own, name) for own in networks]), False))
    if isinstance(first, LstmNetwork):
        first.__class__, first.encoder = _StackedLstmNetwork, nn.ModuleList(own.encoder for own in networks)  # type: ignore[assignment, misc]
    return first.to(device)


class _StackedLinear(FloatLinear):
    def forward(self, inputs: Tensor) -> Tensor:
        """(M * N, ..., I) -> (M * N, ..., O)"""
        assert self.rows is not None
        by_member = inputs.reshape(len(self.rows), -1, inputs.shape[-1]).to(self.rows.dtype)
        outputs = torch.baddbmm(self.bias[:, None], by_member, self.rows.mT)
        return outputs.float().view(*inputs.shape[:-1], -1)


class _StackedNorm(nn.Module):
    def __init__(self, weights: Tensor, biases: Tensor, eps: float) -> None:
        super().__init__()
        self.weights, self.biases, self.eps = weights[:, None], biases[:, None], eps

    def forward(self, inputs: Tensor) -> Tensor:
        members, _, width = self.weights.shape
        normalized = functional.layer_norm(inputs, [width], eps=self.eps).view(members, -1, width)
        return torch.addcmul(self.biases, normalized, self.weights).view_as(inputs)


class _StackedLstmNetwork(LstmNetwork):
    def encode(self, embedded: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """`nn.LSTM` cannot be stacked, but it runs once a batch and not once a step."""
        encoders: Any = self.encoder
        parts = map(run_encoder, encoders, embedded.chunk(len(encoders), dim=1), lengths.chunk(len(encoders)))
        states, hidden, cells = (torch.cat(part, dim=1) for part in zip(*parts, strict=True))
        return states, hidden, cells


class _StackedState(NamedTuple):
    inner: State
    members: Tensor  # (M, 1): 0, 1, 2 and so on
    sentences: int  # B
    rows: int  # N

    def select(self, selection: Selection) -> "_StackedState":
        """The same selection for each member, shifted to its own rows."""
        (sentences, width), rows = selection.rows.shape, len(selection.slots)
        remaining = selection.sentences
        inner = self.inner.select(
            Selection(
                _for_each(self.members, selection.parents, self.rows),
                _for_each(self.members, selection.slots, sentences * width),
                _for_each(self.members, selection.rows, rows),
                None if remaining is None else _for_each(self.members, remaining, self.sentences),
            )
        )
        return _StackedState(inner, self.members, sentences, rows)


def _for_each(members: Tensor, indices: Tensor, stride: int) -> Tensor:
    """(X, ...) -> (M * X, ...), with m * stride added to member m's copy."""
    return torch.add(indices.flatten(), members, alpha=stride).view(-1, *indices.shape[1:])


class StackedMembers(Network):
    """To search, one network whose logits are those of the members' mean."""

    def __init__(self, network: Any, shares: Sequence[float], averaging: Averaging) -> None:
        super().__init__()
        self.network, device = network, network.target_embedding.device
        self.members = torch.arange(len(shares), device=device)[:, None]
        weights = to_device(np.array(shares, np.float32) / np.float32(sum(shares)), device)
        self.output = _Mean(network.output, weights[:, None, None], averaging)

    def start(self, source: Tensor, mask: Tensor) -> _StackedState:
        ids = _for_each(self.members, source, len(self.network.source_embedding) // len(self.members))
        inner = self.network.start(ids, mask.repeat(len(self.members), 1))
        return _StackedState(inner, self.members, len(source), len(source))

    def advance(self, tokens: Tensor, state: _StackedState) -> tuple[Tensor, _StackedState]:
        ids = _for_each(self.members, tokens, len(self.network.target_embedding) // len(self.members))
        hidden, inner = self.network.advance(ids, state.inner)  # (M * N, 1, H)
        return hidden, state._replace(inner=inner)


class _Mean(nn.Module):
    def __init__(self, output: Any, weights: Tensor, averaging: Averaging) -> None:
        super().__init__()
        self.output, self.weights, self.averaging = output, weights, averaging
        self.log_weights = weights.log()

    def forward(self, hidden: Tensor) -> Tensor:
        """(M * N, H) -> (N, V)"""
        logits = self.output(hidden).unflatten(0, (len(self.weights), -1))
        if self.averaging == "log_linear":
            return (logits * self.weights).sum(dim=0)
        return logits.log_softmax(dim=2).add_(self.log_weights).logsumexp(dim=0)

    def shortlisted(self, outputs: Tensor, bans: Tensor) -> "_Mean":
        return _Mean(self.output.shortlisted(outputs, bans), self.weights, self.averaging)
