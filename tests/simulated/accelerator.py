"""What a Trainer needs to run on the simulated device."""

from lightning.pytorch.accelerators import AcceleratorRegistry, CPUAccelerator
from lightning.pytorch.strategies import SingleDeviceStrategy, StrategyRegistry

from simulated.device import NAME

# Left to itself, Lightning pairs an accelerator that it does not know with a strategy on the CPU.
TRAINER_OPTIONS = ["--trainer.accelerator", NAME, "--trainer.strategy", NAME]


class SimulatedAccelerator(CPUAccelerator):
    def setup_device(self, device):
        assert device.type == NAME


def register_with_lightning(device):
    AcceleratorRegistry.register(NAME, SimulatedAccelerator)
    StrategyRegistry.register(NAME, SingleDeviceStrategy, device=device)
