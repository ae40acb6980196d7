"""The optimizers that a config can name."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import torch

from mmnmt.errors import require_range
from mmnmt.networks.contract import Network
from mmnmt.training import muon


@dataclass(frozen=True)
class _Rated:
    rate: float

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            require_range(name, value, 0)


class Optimizer(ABC):
    rate: float

    @abstractmethod
    def build(self, network: Network) -> torch.optim.Optimizer: ...

    def settings(self, group: dict[str, Any], factor: float) -> dict[str, float]:
        """A parameter group's settings at this point of the schedule. They override a resumed run's."""
        return {"lr": self.rate * factor}


@dataclass(frozen=True)
class Sgd(_Rated, Optimizer):
    """Plain stochastic gradient descent, as in the paper."""

    rate: float = 1.0

    def build(self, network: Network) -> torch.optim.Optimizer:
        return torch.optim.SGD(network.parameters(), self.rate)


@dataclass(frozen=True)
class AdamW(_Rated, Optimizer):
    """Adam with decoupled weight decay."""

    rate: float = 0.001
    weight_decay: float = 0.01

    def build(self, network: Network) -> torch.optim.Optimizer:
        return muon.Muon(network.parameters(), [], self.weight_decay)

    def settings(self, group: dict[str, Any], factor: float) -> dict[str, float]:
        return {"lr": self.rate * factor, "weight_decay": self.weight_decay}


@dataclass(frozen=True)
class Muon(AdamW):
    """Muon on the hidden matrices, and AdamW on the embeddings and biases.

    Args:
        rate: Muon's rate.
        adamw_rate: AdamW's rate.
    """

    rate: float = 0.02
    adamw_rate: float = 0.01

    def build(self, network: Network) -> torch.optim.Optimizer:
        return muon.Muon(network.parameters(), network.hidden_matrices(), self.weight_decay)

    def settings(self, group: dict[str, Any], factor: float) -> dict[str, float]:
        rate = self.rate if "stacked" in group else self.adamw_rate
        return {"lr": rate * factor, "weight_decay": self.weight_decay}
