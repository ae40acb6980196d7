"""The network contract, and each architecture as its paper would write it."""

from mmnmt.networks.contract import Architecture, Network, Selection, State, register
from mmnmt.networks.lstm import Lstm
from mmnmt.networks.transformer import Transformer

__all__ = ["Architecture", "Lstm", "Network", "Selection", "State", "Transformer", "register"]
