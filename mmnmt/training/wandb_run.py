"""Opens and closes a wandb run, which Lightning's logger leaves open."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from mmnmt.errors import UserError

if TYPE_CHECKING:
    from lightning.pytorch.loggers import WandbLogger


@contextmanager
def starting_wandb() -> Iterator[None]:
    import wandb

    try:
        yield
    except wandb.Error as error:
        raise UserError(
            f"wandb cannot start ({error}): run `wandb login`, or set WANDB_MODE=offline"
        ) from None


@contextmanager
def wandb_run(loggers: Sequence["WandbLogger"]) -> Iterator[None]:
    if not loggers:
        yield
        return
    Path(loggers[0].save_dir or ".").mkdir(parents=True, exist_ok=True)
    with starting_wandb():
        run = loggers[0].experiment
    with run:
        yield
