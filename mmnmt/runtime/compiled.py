"""A network whose step is one compiled call. To search and scoring it is a network like any other."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mmnmt.networks.contract import Network, Selection, State
from mmnmt.networks.transformer import TransformerNetwork, TransformerState
from mmnmt.runtime.compiled_method import CompiledMethod
from mmnmt.runtime.packed import FloatLinear, PackedLinear, Precision, spare_rows


class _PaddedState(NamedTuple):
    inner: State
    is_padded: bool
    rows: Tensor | None = None  # the hypothesis in each row, where the last one fills spare rows

    def select(self, selection: Selection) -> "_PaddedState":
        count, rows = len(selection.parents), None
        if self.is_padded and (spare := spare_rows(count)):
            rows = torch.arange(count + spare).clamp_(max=count - 1)
            selection = selection._replace(parents=selection.parents[rows], slots=selection.slots[rows])
        return _PaddedState(self.inner.select(selection), self.is_padded, rows)


class _Bfloat16Caches(TransformerNetwork):
    """Attention is bound by memory, and beside int8 the rounding is slight."""

    def start(self, source: Tensor, mask: Tensor) -> TransformerState:
        state = super().start(source, mask)
        memory, caches = ([own.bfloat16() for own in layers] for layers in (state.memory, state.caches))
        return state._replace(memory=memory, caches=caches)


class CompiledNetwork(Network):
    def __init__(self, network: Network, precision: Precision) -> None:
        super().__init__()
        self.network, self.output = network, network.output
        network.output = nn.Identity()  # so that one build serves with and without a shortlist
        layers = [layer for layer in network.modules() if isinstance(layer, PackedLinear)]
        # These layers want few distinct row counts, which a compiled step cannot see to itself.
        self._is_padded = any(
            own.uses_onednn if isinstance(own, FloatLinear) else own.packed is not None for own in layers
        )
        is_int8_transformer = type(network) is TransformerNetwork and precision == "int8"
        if is_int8_transformer:
            network.__class__ = _Bfloat16Caches
        with torch.inference_mode():
            sources, steps = zip(_example(network, 3, 5, 11, 2), _example(network, 4, 7, 13, 3), strict=True)
            self._advance = CompiledMethod(network, "advance", *steps)
            # In floating point an encoder's time is all in its products, and nn.LSTM is one call already.
            self._start: Any = (
                CompiledMethod(network, "start", *sources) if is_int8_transformer else network.start
            )
        network.output = self.output

    def start(self, source: Tensor, mask: Tensor) -> _PaddedState:
        return _PaddedState(self._start(source, mask), self._is_padded)

    def advance(self, tokens: Tensor, state: _PaddedState) -> tuple[Tensor, _PaddedState]:
        hidden, inner = self._advance(tokens if state.rows is None else tokens[state.rows], state.inner)
        return hidden[: len(tokens)], state._replace(inner=inner)

    def logits(self, hidden: Tensor) -> Tensor:
        return self.network.logits(hidden)


def _example(network: Network, sentences: int, width: int, source_length: int, steps: int) -> Any:
    """The arguments of `start`, and of `advance` some steps on. Each sentence's last slot is empty."""
    ids = torch.zeros(sentences, source_length, dtype=torch.int64)
    source = ids, ids == 0
    state, tokens = network.start(*source), ids.new_zeros(sentences * (width - 1), 1)
    parents = np.where(np.arange(width) < width - 1, np.arange(sentences)[:, None], -1)
    selection = Selection.of(parents, ids.device)
    for _ in range(steps):
        _, state = network.advance(tokens, state.select(selection))
    return source, (tokens, state.select(selection))
