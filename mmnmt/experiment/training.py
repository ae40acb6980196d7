"""Trains members side by side, each in a process of its own."""

import os
import subprocess
import time
from collections import Counter
from collections.abc import Sequence

from filelock import Timeout

from mmnmt.errors import Interrupted, UserError
from mmnmt.experiment.gpus import gpus
from mmnmt.experiment.members import Member
from mmnmt.files import read_yaml
from mmnmt.log import log
from mmnmt.training.lock import fit_lock

# A member is a job of its own, whatever launched the experiment.
_LAUNCHERS_VARIABLES = "SLURM_", "TORCHELASTIC_", "MASTER_", "RANK", "LOCAL_RANK", "NODE_RANK", "WORLD_SIZE"
_POLL_SECONDS = 0.5


def train(members: Sequence[Member], parallel: int | None) -> None:
    """Train the unfinished ones. One that fails does not stop the others."""
    if not (waiting := [member for member in members if not member.is_finished]):
        return
    import torch

    gpu_count, cores = len(gpus()), torch.get_num_threads()
    needs = {member: member.gpus_needed(gpu_count) for member in waiting}
    fewest = min(filter(None, needs.values()), default=0)
    at_once = min(len(waiting), parallel or (gpu_count // fewest if fewest else cores))
    log.info(f"training {len(waiting)} of {len(members)} members, up to {at_once} at a time")
    running: list[_Job] = []
    failures = []
    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                users = Counter(gpu for job in running for gpu in job.gpus)
                least_used = sorted(range(gpu_count), key=users.__getitem__)[: needs[waiting[0]]]
                if not parallel and any(users[gpu] for gpu in least_used):  # GPUs are shared only on request
                    break
                if _is_being_trained(member := waiting.pop(0)):
                    failures.append(f"{member.name} is being trained by another job: wait for that")
                elif not member.is_finished:  # another job may have trained it meanwhile
                    running.append(_Job(member, least_used, threads=max(1, cores // at_once)))
            time.sleep(_POLL_SECONDS)
            ended = [job for job in running if job.process.poll() is not None]
            for job in running:
                job.show_progress()
            for job in ended:
                running.remove(job)
                if job.process.returncode:
                    failures.append(job.failure())
                else:
                    job.member.finished_mark.touch()
    except Interrupted as stop:
        stop.message = "interrupted: the members have saved, and the same command carries on"
        raise
    finally:
        for job in running:
            job.stop()
        for job in running:
            job.process.wait()
    if failures:
        more = f" {len(failures) - 1} more failed too." if len(failures) > 1 else ""
        raise UserError(f"{failures[0]}.{more} What finished is kept, and the same command carries on")


def _is_being_trained(member: Member) -> bool:
    try:
        with fit_lock(member.folder):
            return False
    except Timeout:
        return True


class _Job:
    """A member's `mmnmt fit`, which locks its folder against any other."""

    def __init__(self, member: Member, gpus: list[int], threads: int) -> None:
        self.member, self.gpus = member, gpus
        self._log_path, self._shown = member.folder / "fit.log", member.curve()
        inherited = {name: v for name, v in os.environ.items() if not name.startswith(_LAUNCHERS_VARIABLES)}
        environment = inherited | {"OMP_NUM_THREADS": str(threads), "MMNMT_STOP_WITH_PARENT": "1"}
        if gpus:  # they are numbered among those that this process sees
            visible = os.environ.get("CUDA_VISIBLE_DEVICES")
            names = (visible.split(",")[gpu] if visible else str(gpu) for gpu in gpus)
            environment["CUDA_VISIBLE_DEVICES"] = ",".join(names)
        member.folder.mkdir(parents=True, exist_ok=True)
        # The output goes to a file, not a pipe, so the log is whole even if this process is killed.
        with self._log_path.open("ab") as output:
            self.process = subprocess.Popen(
                member.command, stdin=subprocess.PIPE, stdout=output, stderr=output, env=environment
            )

    def stop(self) -> None:
        """It saves and exits when its input closes. On Windows, `terminate` would kill it outright."""
        assert self.process.stdin
        self.process.stdin.close()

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
