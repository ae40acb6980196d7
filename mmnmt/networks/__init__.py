"""The network contract, each architecture, the ensemble, and fast linear layers."""

from mmnmt.networks.contract import Architecture, Network, Selection, State, register
from mmnmt.networks.lstm import Lstm
from mmnmt.networks.transformer import Transformer

__all__ = ["Architecture", "Lstm", "Network", "Selection", "State", "Transformer", "register"]
