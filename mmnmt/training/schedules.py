"""Learning-rate schedules. Each is a function of progress alone, so there is no state to save."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from mmnmt.errors import UserError, require_range


class Schedule(ABC):
    @abstractmethod
    def factor(self, epoch: int, step: int, total_steps: float) -> float:
        """What the rate is multiplied by. Epochs and steps count from 0."""

    def check(self, has_end: bool) -> None:  # noqa: B027
        """Raise `UserError` if it cannot work, given whether the number of steps is known."""


@dataclass(frozen=True)
class Halving(Schedule):
    """The paper's schedule.

    Args:
        full_epochs: Epochs at the full rate. Each later epoch runs at half the rate of the one before.
    """

    full_epochs: int = 10

    def factor(self, epoch: int, step: int, total_steps: float) -> float:
        return 0.5 ** max(0, epoch + 1 - self.full_epochs)


@dataclass(frozen=True)
class Trapezoid(Schedule):
    """Rise, hold, and fall to 0 at the end of training.

    Args:
        warmup: The share of all steps over which the rate rises.
        decay: The share of all steps over which it falls.
    """

    warmup: float = 0.03
    decay: float = 0.5

    def __post_init__(self) -> None:
        require_range("warmup", self.warmup, 0, 1)
        require_range("decay", self.decay, 0, 1)

    def check(self, has_end: bool) -> None:
        if not has_end:
            raise UserError(
                "Trapezoid sets the rate by the share of training done, so it needs to know the end: "
                "give --trainer.max_epochs or --trainer.max_steps, or use --model.schedule Halving"
            )

    def factor(self, epoch: int, step: int, total_steps: float) -> float:
        rising = (step + 1) / max(1, self.warmup * total_steps)
        falling = (total_steps - step) / max(1, self.decay * total_steps)
        return max(0.0, min(1.0, rising, falling))
