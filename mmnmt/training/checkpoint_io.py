"""How Lightning reads and writes mmnmt's checkpoints."""

from pathlib import Path
from typing import Any

from lightning.pytorch.plugins.io import CheckpointIO

from mmnmt.checkpoint import read_checkpoint, write_checkpoint
from mmnmt.errors import UserError


class WholeCheckpointIO(CheckpointIO):
    """Lightning's own can return from a save that wrote nothing, and can unpickle what it loads."""

    def __init__(self) -> None:
        self.failure: UserError | None = None

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        try:
            write_checkpoint(checkpoint, Path(path))
        except UserError as error:
            self.failure = error  # raised later: the other processes are waiting for this one at a barrier

    def load_checkpoint(
        self, path: Any, map_location: Any = None, weights_only: Any = None
    ) -> dict[str, Any]:
        return read_checkpoint(Path(path), mapped=False)

    def remove_checkpoint(self, path: Any) -> None:
        Path(path).unlink(missing_ok=True)

    def raise_failure(self) -> None:
        if self.failure:
            raise self.failure
