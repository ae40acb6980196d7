from dataclasses import dataclass

from torch.nn.functional import normalize

from mmnmt.networks import Lstm, register
from mmnmt.networks.lstm import LstmNetwork


@register("fixed_norm_lstm")  # the name in its checkpoints
@dataclass(frozen=True)
class FixedNormLstm(Lstm):  # --model.network FixedNormLstm
    """An LSTM whose hidden vectors all have one length when they reach the output layer."""

    norm: float = 5.0  # becomes --model.network.norm

    def build(self, source_types, target_types, joint=False):
        return FixedNormNetwork(self, source_types, target_types)


class FixedNormNetwork(LstmNetwork):
    def advance(self, tokens, state):
        hidden, state = super().advance(tokens, state)
        return self.settings.norm * normalize(hidden, dim=-1), state
