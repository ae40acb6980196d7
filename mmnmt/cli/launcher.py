"""Who starts a command's processes: torchrun, srun, or the first process itself."""

import os
import sys
from subprocess import PIPE, Popen
from typing import TYPE_CHECKING

from mmnmt.errors import UserError
from mmnmt.runtime.stop_signals import holding_stop_signals

if TYPE_CHECKING:
    from lightning import Trainer
    from lightning.pytorch.strategies import DDPStrategy


def is_first_process() -> bool:
    if "RANK" in os.environ:
        return os.environ["RANK"] == "0"
    return all(os.environ.get(name, "0") == "0" for name in ("SLURM_PROCID", "LOCAL_RANK", "NODE_RANK"))


def is_one_of_sruns_tasks() -> bool:
    """SLURM_NTASKS does not tell: a batch script, an array task and salloc's shell have it too."""
    return int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1 and "TORCHELASTIC_RUN_ID" not in os.environ


def require_whole_group(trainer: "Trainer") -> None:
    """Processes that did not know of each other would each do all the work, into the same files."""
    wanted = trainer.num_devices * trainer.num_nodes
    counted = int(os.environ.get("WORLD_SIZE") or os.environ.get("SLURM_STEP_NUM_TASKS") or 1)
    launched = counted if counted > 1 else trainer.world_size
    if launched != wanted:
        raise UserError(
            f"{launched} processes were launched, but --trainer.devices times --trainer.num_nodes is "
            f"{wanted}: make them agree"
        )
    if environment := getattr(trainer.strategy, "cluster_environment", None):
        environment.validate_settings(trainer.num_devices, trainer.num_nodes)
        if trainer.num_nodes > 1 and not (
            environment.creates_processes_externally or "NODE_RANK" in os.environ
        ):
            raise UserError(
                f"--trainer.num_nodes is {trainer.num_nodes}, but nothing starts the other nodes: "
                "launch the command with srun or torchrun"
            )


def start_local_processes(strategy: "DDPStrategy") -> list[Popen[bytes]]:
    """Lightning's launcher would do it later, and kill the first process outright when another fails."""
    environment = strategy.cluster_environment
    if environment is None or environment.creates_processes_externally:
        return []
    os.environ |= {
        "MASTER_ADDR": environment.main_address,
        "MASTER_PORT": str(environment.main_port),
        "WORLD_SIZE": str(strategy.world_size),
        "LOCAL_RANK": "0",  # tells Lightning that the processes are there
    }

    def start(local_rank: int) -> Popen[bytes]:
        ranks = {"LOCAL_RANK": str(local_rank), "RANK": str(strategy.global_rank + local_rank)}
        variables = os.environ | ranks | {"MMNMT_STOP_WITH_PARENT": "1"}
        return Popen([sys.executable, *sys.orig_argv[1:]], stdin=PIPE, env=variables)

    with holding_stop_signals():
        return [start(local_rank) for local_rank in range(1, strategy.num_processes)]
