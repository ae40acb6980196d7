"""Starting a wandb run, which fails without a login."""

from collections.abc import Iterator
from contextlib import contextmanager

from mmnmt.errors import UserError


@contextmanager
def starting_wandb() -> Iterator[None]:
    import wandb

    try:
        yield
    except wandb.Error as error:
        raise UserError(
            f"wandb cannot start ({error}): run `wandb login`, or set WANDB_MODE=offline"
        ) from None
