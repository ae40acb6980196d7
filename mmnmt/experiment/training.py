"""Trains members side by side, each in a process of its own."""

import os
import subprocess
import time
from collections.abc import Sequence

from mmnmt.errors import UserError
from mmnmt.experiment.members import Member
from mmnmt.files import read_yaml
from mmnmt.log import log

# A member is a job of its own, whatever launched the experiment.
_LAUNCHERS_VARIABLES = "SLURM_", "TORCHELASTIC_", "RANK", "LOCAL_RANK", "NODE_RANK", "WORLD_SIZE"
_POLL_SECONDS = 0.5


def train(members: Sequence[Member], parallel: int | None) -> None:
    """Train the unfinished ones. One that fails does not stop the others."""
    if not (waiting := [member for member in members if not member.is_finished]):
        return
    free = _slots(len(waiting), parallel)
    log.info(f"training {len(waiting)} of {len(members)} members, {len(free)} at a time")
    running: list[_Job] = []
    failures = []
    try:
        while waiting or running:
            while waiting and free:
                if not (member := waiting.pop(0)).is_finished:  # another run may have trained it meanwhile
                    running.append(_Job(member, free.pop(0)))
            time.sleep(_POLL_SECONDS)
            ended = [job for job in running if job.process.poll() is not None]
            for job in running:
                job.show_progress()
            for job in ended:
                running.remove(job)
                free.append(job.slot)
                if job.process.returncode:
                    failures.append(job.failure())
                else:
                    job.member.finished_mark.touch()
    finally:
        for job in running:
            job.process.terminate()  # it saves and exits
        for job in running:
            job.process.wait()
    if failures:
        more = f" {len(failures) - 1} more failed too." if len(failures) > 1 else ""
        raise UserError(f"{failures[0]}.{more} What finished is kept, and the same command carries on")


def _slots(members: int, parallel: int | None) -> list[dict[str, str]]:
    """Each slot's environment: a GPU of its own, or a share of the cores."""
    import torch

    gpus, cores = torch.cuda.device_count(), torch.get_num_threads()
    count = min(members, parallel or gpus or cores)
    slots = [{"OMP_NUM_THREADS": str(max(1, cores // count))} for _ in range(count)]
    if gpus:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus)))).split(",")
        for index, slot in enumerate(slots):
            slot["CUDA_VISIBLE_DEVICES"] = visible[index % gpus]
    return slots


class _Job:
    """A member's `mmnmt fit`, which locks its folder against any other."""

    def __init__(self, member: Member, slot: dict[str, str]) -> None:
        self.member, self.slot = member, slot
        self._log_path, self._shown = member.folder / "fit.log", member.curve()
        inherited = {name: v for name, v in os.environ.items() if not name.startswith(_LAUNCHERS_VARIABLES)}
        environment = inherited | slot | {"MMNMT_STOP_WITH_PARENT": "1"}
        member.folder.mkdir(parents=True, exist_ok=True)
        # The output goes to a file, not a pipe, so the log is whole even if this process is killed.
        with self._log_path.open("ab") as output:
            self.process = subprocess.Popen(
                member.command, stdin=subprocess.PIPE, stdout=output, stderr=output, env=environment
            )

    def show_progress(self) -> None:
        for point in self.member.curve():
            if point not in self._shown:
                self._shown.append(point)
                epochs = read_yaml(self.member.folder / "config.yaml")["trainer"]["max_epochs"]
                total = f" of {epochs}" if epochs not in (None, -1) else ""
                scores = f"dev loss {point['loss']:.3f}, greedy BLEU {point['bleu']:.1f}"
                log.info(f"{self.member.name}, epoch {point['epoch']}{total}: {scores}")

    def failure(self) -> str:
        """With status 1, an error or a traceback ends the log. A killed process leaves no last word."""
        last_line = self._log_path.read_text("utf-8", errors="replace").strip().rpartition("\n")[2]
        status = self.process.returncode
        cause = last_line.removeprefix("mmnmt: error: ") if status == 1 else f"exit status {status}"
        return f"{self.member.name} failed: {cause} ({self._log_path})"
