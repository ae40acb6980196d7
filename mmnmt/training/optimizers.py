"""The optimizers that a config can name."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch

from mmnmt.errors import require_range
from mmnmt.networks.contract import Network
from mmnmt.training import muon

_BETAS = 0.9, 0.98


class Optimizer(ABC):
    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            require_range(name, value, 0)

    @abstractmethod
    def build(self, network: Network) -> torch.optim.Optimizer: ...


@dataclass(frozen=True)
class Sgd(Optimizer):
    """Plain stochastic gradient descent, as in the paper."""

    rate: float = 1.0

    def build(self, network: Network) -> torch.optim.Optimizer:
        return torch.optim.SGD(network.parameters(), self.rate)


@dataclass(frozen=True)
class AdamW(Optimizer):
    """Adam with decoupled weight decay."""

    rate: float = 0.001
    weight_decay: float = 0.01

    def build(self, network: Network) -> torch.optim.Optimizer:
        return torch.optim.AdamW(
            network.parameters(), self.rate, _BETAS, weight_decay=self.weight_decay, fused=True
        )


@dataclass(frozen=True)
class Muon(Optimizer):
    """Muon on the hidden matrices, and AdamW on the embeddings and biases.

    Args:
        rate: Muon's rate.
        adamw_rate: AdamW's rate.
    """

    rate: float = 0.02
    weight_decay: float = 0.01
    adamw_rate: float = 0.01

    def build(self, network: Network) -> torch.optim.Optimizer:
        adamw = {"lr": self.adamw_rate, "betas": _BETAS, "weight_decay": self.weight_decay}
        return muon.Muon(network.parameters(), network.hidden_matrices(), self.rate, adamw)
