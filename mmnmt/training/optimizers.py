"""The optimizers that a config can name."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch

from mmnmt.errors import require_range
from mmnmt.networks.contract import Network
from mmnmt.networks.transformer import TransformerNetwork
from mmnmt.training import muon

_BETAS = 0.9, 0.98


class Optimizer(ABC):
    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            require_range(name, value or 0, 0)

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
    """Adam with decoupled weight decay.

    Args:
        rate: null takes the usual one for fine-tuning the network's family.
    """

    rate: float | None = 0.001
    weight_decay: float = 0.01

    def build(self, network: Network) -> torch.optim.Optimizer:
        rate = _finetuning_rate(network) if self.rate is None else self.rate
        return torch.optim.AdamW(
            network.parameters(), rate, _BETAS, weight_decay=self.weight_decay, fused=True
        )


def _finetuning_rate(network: Network) -> float:
    """Adam's steps do not scale with the weights, and T5's are some ten times as large as other families'."""
    is_t5 = isinstance(network, TransformerNetwork) and network.settings.positions == "relative"
    return 0.001 if is_t5 else 0.0001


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
