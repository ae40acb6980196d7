"""The folder of one training run: who may write there, what to resume from, and replacing an earlier run."""

import shutil
from contextlib import AbstractContextManager
from pathlib import Path

from filelock import Timeout
from lightning import Callback, LightningModule, Trainer

from mmnmt.errors import UserError
from mmnmt.files import remove_drafts, write_whole
from mmnmt.log import log
from mmnmt.runtime.processes import from_first_process
from mmnmt.training.lock import fit_lock

BEST, LAST, EPOCH = "best.ckpt", "last.ckpt", "epoch-{}.ckpt"
_OWN_LAST = Path("last")
_CONFIG = "config.yaml"
_HEADING = b"# The settings of an mmnmt run. `mmnmt fit --config` repeats it.\n"


def epoch_checkpoints(folder: Path, until: float = float("inf")) -> list[Path]:
    """Oldest first, up to and including epoch `until`."""
    names = (path.stem.partition("-")[2] for path in folder.glob(EPOCH.format("*")))
    numbers = sorted(filter(str.isdecimal, names), key=int)
    return [folder / EPOCH.format(number) for number in numbers if int(number) <= until]


class RunFolder(Callback):
    """A run that replaces another writes into a subfolder, and moves up once it has a best.ckpt.

    Only the first process claims the folder and writes.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._replacement = path, path / ".replacement"
        self.current = path  # where this run's files are
        self.settings = ""  # for config.yaml

    def locked(self) -> AbstractContextManager[object]:
        """The system releases the lock when its process ends, however it ends."""
        try:
            return fit_lock(self.path).acquire()  # it makes the folder
        except Timeout:
            raise UserError(
                f"another fit is running in {self.path}: wait for it, "
                "or name another --trainer.default_root_dir"
            ) from None
        except OSError as error:
            raise UserError(f"cannot write in {self.path}: {error.strerror}") from None

    def resume_point(self, ckpt_path: Path | None, overwrite: bool) -> Path | None:
        if ckpt_path != _OWN_LAST:
            return ckpt_path
        last = (self._replacement if overwrite and self._replacement.exists() else self.path) / LAST
        return last if last.exists() else None

    def claim(self, resumed: Path | None, overwrite: bool, starting_weights: Path | None) -> None:
        """Refuse a folder that holds another run, or with `overwrite` prepare to replace it."""
        resumed_in = resumed.resolve().parent if resumed else None
        if resumed_in == self.path.resolve():
            if (self._replacement / LAST).exists():
                log.warning(f"resuming the earlier run, and not its replacement in {self._replacement}")
            return
        earlier, abandoned = _checkpoints(self.path), _checkpoints(self._replacement)
        for path in earlier + abandoned:
            if starting_weights and starting_weights.exists() and path.samefile(starting_weights):
                raise UserError(
                    f"fine-tuning would overwrite {path}: name another --trainer.default_root_dir"
                )
        if earlier and not overwrite:
            raise UserError(
                f"{self.path} already holds {earlier[0].name}: name another --trainer.default_root_dir, "
                "resume with --ckpt_path last, or pass --overwrite true"
            )
        if resumed_in != self._replacement.resolve():
            for path in abandoned:
                path.unlink()
        if earlier or (overwrite and self._replacement.exists()):
            self._replacement.mkdir(exist_ok=True)
            self.current = self._replacement

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Only now has every option been accepted.
        from_first_process(self._begin)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.strategy.broadcast(self.current != self.path):
            raise UserError(
                f"nothing was trained, so the run in {self.path} is kept: check the trainer's limits"
            )

    def replace_earlier_run(self) -> None:
        """Wherever this is cut short, the folder has a best.ckpt, and only files of that one's run."""
        if self.current == self.path:
            return
        config = _config_path(self.path)
        for path in self.path / LAST, *epoch_checkpoints(self.path), config:
            path.unlink(missing_ok=True)
        for path in _checkpoints(self.current):
            path.replace(self.path / path.name)
        _config_path(self.current).replace(config)
        shutil.rmtree(self.current)
        self.current = self.path

    def _begin(self) -> None:
        for name in BEST, LAST, EPOCH.format("*"):
            remove_drafts(self.path / name)
        with write_whole(_config_path(self.current)) as stream:
            stream.write(_HEADING + self.settings.encode())


def _checkpoints(folder: Path) -> list[Path]:
    """best.ckpt first."""
    return [path for path in (folder / BEST, folder / LAST, *epoch_checkpoints(folder)) if path.exists()]


def _config_path(folder: Path) -> Path:
    path = folder / _CONFIG
    is_the_users = path.exists() and not path.read_bytes().startswith(_HEADING)
    return folder / f"run-{_CONFIG}" if is_the_users else path
