"""The processes of one command end together, with one message and one exit status.

A process that waits in a collective runs no signal handler, and under NCCL never learns that a peer has gone.
So each has a thread that watches, and the first cause to end is shared through the group's key-value store.
"""

import json
import os
import secrets
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from subprocess import Popen
from typing import TYPE_CHECKING, Any, NoReturn

from mmnmt.cli.launcher import is_first_process, start_local_processes
from mmnmt.errors import Interrupted
from mmnmt.log import log
from mmnmt.runtime.stop_signals import interrupt

if TYPE_CHECKING:
    from lightning.pytorch.strategies import DDPStrategy

POLL_SECONDS = 0.1
_CAUSE = "cause"


class Group:
    def __init__(self) -> None:
        self.is_formed = False
        self.rank = int(os.environ.get("RANK") or os.environ.get("SLURM_PROCID") or 0)
        self.grace_seconds = 3.0  # for the main thread to unwind, once the group is ending
        self.cleanups: list[Callable[[], object]] = []  # what must be done even if it does not
        self._children: list[Popen[bytes]] = []
        self._store: Any = None  # once the processes have met
        self._status = 1
        self._ending, self._ended = threading.Lock(), threading.Event()

    def form(self, strategy: "DDPStrategy") -> None:
        """Start this node's other processes, unless a launcher has, and meet them all."""
        from torch import distributed

        from mmnmt.runtime.processes import from_first_process

        self.is_formed, self.rank = True, strategy.global_rank
        signals, self._wakeup = socket.socketpair()
        signals.settimeout(POLL_SECONDS)
        self._wakeup.setblocking(False)
        signal.set_wakeup_fd(self._wakeup.fileno())
        sys.unraisablehook = _report_unless_interrupted
        threading.Thread(target=self._watch, args=[signals], daemon=True).start()
        self._children = start_local_processes(strategy)
        strategy.setup_environment()
        attempt = from_first_process(secrets.token_hex)  # torchrun can keep its store over a restart
        self._store = distributed.PrefixStore(attempt, distributed.distributed_c10d._get_default_store())

    def end(self, status: int, message: str = "") -> int:
        """Propose a cause to end. The first process announces the group's earliest, whose status is given."""
        if message.startswith("error") and self._store is None and not is_first_process():
            time.sleep(self.grace_seconds)  # if the first process has the same error, it ends this one
            if not self._ended.is_set():
                print(f"mmnmt: {' '.join(message.split())}", file=sys.stderr)
        if not self.is_formed:
            return _announce(status, message)
        with self._ending:
            if not self._ended.is_set():
                if self._store is not None:
                    with suppress(RuntimeError):  # the store has gone with the first process
                        own = json.dumps([status, message])
                        status, message = json.loads(self._store.compare_set(_CAUSE, "", own))
                self._status = _announce(status, message)
                self._ended.set()
        return self._status

    def leave(self) -> NoReturn:
        """Skips Python's shutdown, in which a group's threads can still be freeing tensors, and abort."""
        try:
            self._ended.wait(5 * POLL_SECONDS)  # the other thread may be announcing
            for child in self._children:
                child.kill()
                child.wait()
            for cleanup in self.cleanups:
                cleanup()
        finally:
            os._exit(self._status)

    def _watch(self, signals: socket.socket) -> None:
        with suppress(RuntimeError):  # the store has gone with the first process
            while not (cause := self._cause(signals)):
                pass
            self.end(*cause)
        time.sleep(self.grace_seconds)
        self.leave()

    def _cause(self, signals: socket.socket) -> tuple[int, str] | None:
        with suppress(TimeoutError):
            (number,) = signals.recv(1)
            if signal.getsignal(number) is interrupt:  # while it trains, `fit` has a handler that saves first
                return 128 + number, "interrupted"
        for rank, child in enumerate(self._children, self.rank + 1):
            if status := child.poll():
                if status < 0:
                    return 128 - status, f"error: process {rank} was killed: {signal.strsignal(-status)}"
                if status > 128:
                    return status, "interrupted"
                has_spoken = self._store is None and status == 1
                return status, "" if has_spoken else f"error: process {rank} exited with status {status}"
        if self._store is not None and self._store.check([_CAUSE]):
            return tuple(json.loads(self._store.get(_CAUSE)))
        return None


def _announce(status: int, message: str) -> int:
    if message:
        log.error(message)
    return status


def _report_unless_interrupted(unraisable: Any) -> None:
    """A handler can raise inside a finalizer, where it stops nothing. The watching thread acts instead."""
    if unraisable.exc_type is not Interrupted:
        sys.__unraisablehook__(unraisable)


group = Group()
