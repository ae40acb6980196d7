"""Opens and closes a wandb run, which Lightning's logger leaves open."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from lightning.pytorch.loggers import WandbLogger

from mmnmt.errors import UserError


@contextmanager
def wandb_run(loggers: Sequence[WandbLogger]) -> Iterator[None]:
    if not loggers:
        yield
        return
    import wandb

    Path(loggers[0].save_dir or ".").mkdir(parents=True, exist_ok=True)
    try:
        run = loggers[0].experiment
    except wandb.Error as error:
        raise UserError(
            f"wandb cannot start ({error}): run `wandb login`, or set WANDB_MODE=offline"
        ) from None
    with run:
        yield
