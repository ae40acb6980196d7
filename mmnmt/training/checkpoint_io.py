"""How Lightning reads and writes mmnmt's checkpoints."""

from pathlib import Path
from typing import Any

from lightning.pytorch.plugins.io import CheckpointIO

from mmnmt.checkpoint import read_checkpoint, write_checkpoint


class WholeCheckpointIO(CheckpointIO):
    """Lightning's own can return from a save that wrote nothing, and can unpickle what it loads."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        write_checkpoint(checkpoint, Path(path))

    def load_checkpoint(
        self, path: Any, map_location: Any = None, weights_only: Any = None
    ) -> dict[str, Any]:
        return read_checkpoint(Path(path), mapped=False)

    def remove_checkpoint(self, path: Any) -> None:
        Path(path).unlink(missing_ok=True)
