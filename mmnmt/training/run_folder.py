"""The folder of one training run: what may be written there, and what to resume from."""

from pathlib import Path

from mmnmt.errors import UserError
from mmnmt.files import write_whole
from mmnmt.training.saving import BEST, LAST, epoch_checkpoints

_CONFIG = "config.yaml"
_HEADING = b"# The settings of an mmnmt run. `mmnmt fit --config` repeats it.\n"
OWN_LAST = Path("last")


def resume_point(folder: Path, ckpt_path: Path | None) -> Path | None:
    if ckpt_path != OWN_LAST:
        return ckpt_path
    return folder / LAST if (folder / LAST).exists() else None


def claim(folder: Path, resumed: Path | None, overwrite: bool, starting_weights: Path | None) -> None:
    """Refuse a folder that holds another run, or with `overwrite` clear it."""
    if resumed and resumed.resolve().parent == folder.resolve():
        return
    paths = [path for path in (folder / BEST, folder / LAST, *epoch_checkpoints(folder)) if path.exists()]
    for path in paths:
        if starting_weights and path.samefile(starting_weights):
            raise UserError(f"fine-tuning would overwrite {path}: name another --trainer.default_root_dir")
        if not overwrite:
            raise UserError(
                f"{folder} already holds {path.name}: name another --trainer.default_root_dir, "
                "resume with --ckpt_path last, or pass --overwrite true"
            )
    for path in paths:
        path.unlink()


def record_config(folder: Path, settings: str) -> None:
    path = folder / _CONFIG
    if path.exists() and not path.read_bytes().startswith(_HEADING):  # the user's own file
        path = folder / f"run-{_CONFIG}"
    with write_whole(path) as stream:
        stream.write(_HEADING + settings.encode())
