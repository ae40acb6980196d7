"""What torchrun, SLURM or Lightning told this process, known before the processes have met."""

import os

from mmnmt.errors import UserError


def is_first_process() -> bool:
    if "RANK" in os.environ:
        return os.environ["RANK"] == "0"
    return all(os.environ.get(name, "0") == "0" for name in ("SLURM_PROCID", "LOCAL_RANK", "NODE_RANK"))


def require_whole_group(world_size: int) -> None:
    """Processes that did not know of each other would each do all the work, into the same files."""
    launched = int(os.environ.get("WORLD_SIZE") or os.environ.get("SLURM_STEP_NUM_TASKS") or 1)
    if launched > 1 and launched != world_size:
        raise UserError(
            f"{launched} processes were launched, but --trainer.devices times --trainer.num_nodes is "
            f"{world_size}: make them agree"
        )
