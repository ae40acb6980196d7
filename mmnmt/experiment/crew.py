"""Trains members side by side, each in a process of its own, under one progress display."""

import os
import re
import subprocess
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

from filelock import FileLock, Timeout
from tqdm import tqdm

from mmnmt.errors import UserError
from mmnmt.experiment.members import Member
from mmnmt.log import log

_EPOCH = re.compile(r"mmnmt: epoch (\d+)(?: of (\d+))?: (.*)")


def train(members: Sequence[Member], parallel: int | None) -> None:
    """Train the unfinished ones. One that fails does not stop the others."""
    waiting = [member for member in members if not member.is_finished]
    if not waiting:
        return
    slots = _slots(min(parallel or len(waiting), len(waiting)), parallel is not None)
    log.info(f"training {len(waiting)} of {len(members)} members, {len(slots)} at a time")
    crew = _Crew(slots)
    with (
        tqdm(total=len(waiting), desc="members", unit="", disable=None) as progress,
        ThreadPoolExecutor(len(slots)) as pool,
    ):
        try:
            jobs = [pool.submit(crew.train, member, progress) for member in waiting]
            failures = [failure for job in jobs if (failure := job.result())]
        finally:
            crew.stop()
    if failures:
        more = f" {len(failures) - 1} more failed too." if len(failures) > 1 else ""
        raise UserError(f"{failures[0]}.{more} What finished is kept, and the same command carries on")


def _slots(wanted: int, insist: bool) -> list[dict[str, str]]:
    """Each slot's environment: a GPU of its own, or a share of the cores."""
    import torch

    gpus, cores = torch.cuda.device_count(), torch.get_num_threads()
    count = wanted if insist else min(wanted, gpus or cores)
    slots = [{"OMP_NUM_THREADS": str(max(1, cores // count))} for _ in range(count)]
    if gpus:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus)))).split(",")
        for index, slot in enumerate(slots):
            slot["CUDA_VISIBLE_DEVICES"] = visible[index % gpus]
    return slots


class _Crew:
    def __init__(self, slots: Sequence[dict[str, str]]) -> None:
        self._free: SimpleQueue[tuple[int, dict[str, str]]] = SimpleQueue()
        for slot in enumerate(slots, 1):
            self._free.put(slot)
        self._processes: list[subprocess.Popen[bytes]] = []
        self._starting = threading.Lock()
        self._stopped = False

    def stop(self) -> None:
        """Running members save and exit, and no more start."""
        with self._starting:
            self._stopped = True
            for process in self._processes:
                process.terminate()

    def train(self, member: Member, progress: tqdm) -> str | None:
        """Gives the reason if it fails."""
        row, environment = slot = self._free.get()
        member.folder.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(member.folder / ".lock", timeout=0):
                failure = None if member.is_finished else self._run(member, row, environment)
        except Timeout:
            failure = f"{member.name} is being trained by another process"
        finally:
            self._free.put(slot)
        progress.update()
        return failure

    def _run(self, member: Member, row: int, environment: dict[str, str]) -> str | None:
        # The output goes to a file, not a pipe, so the log is whole even if this process is killed.
        log_path = member.folder / "fit.log"
        with log_path.open("ab") as output, log_path.open(encoding="utf-8", errors="replace") as reader:
            reader.read()
            with self._starting:
                if self._stopped:
                    return "stopped"
                process = subprocess.Popen(
                    member.command,
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=output,
                    env=_alone(os.environ) | environment | {"MMNMT_STOP_WITH_PARENT": "1"},
                )
                self._processes.append(process)
            last_line = ""
            with (
                process,
                tqdm(desc=member.name, unit=" epochs", position=row, leave=False, disable=None) as bar,
            ):
                is_running = True
                while is_running:
                    try:
                        process.wait(timeout=0.5)
                        is_running = False
                    except subprocess.TimeoutExpired:
                        pass
                    for last_line in reader.read().splitlines():
                        _show(member, last_line, bar)
        if process.returncode:
            cause = last_line.removeprefix("mmnmt: error: ") or f"exit status {process.returncode}"
            return f"{member.name} failed: {cause} ({log_path})"
        member.finished_mark.touch()
        return None


def _alone(environment: Mapping[str, str]) -> dict[str, str]:
    """A member is a job of its own, whatever launched the experiment."""
    launchers = "SLURM_", "TORCHELASTIC_", "RANK", "LOCAL_RANK", "NODE_RANK", "WORLD_SIZE"
    return {name: value for name, value in environment.items() if not name.startswith(launchers)}


def _show(member: Member, line: str, bar: tqdm) -> None:
    if not (epoch := _EPOCH.match(line)):
        return
    if bar.disable:  # not a terminal
        log.info(f"{member.name}, {line.removeprefix('mmnmt: ')}")
    else:
        bar.total = epoch[2] and int(epoch[2])
        bar.set_postfix_str(epoch[3], refresh=False)
        bar.update(int(epoch[1]) - bar.n)
