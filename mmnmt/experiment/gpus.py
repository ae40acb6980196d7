"""This machine's GPUs, and decoding on all of them at once."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from itertools import chain
from multiprocessing.queues import SimpleQueue

from mmnmt.errors import UserError

Task = Callable[[], object]

_own_gpu: str | None = None  # set in a worker process


def gpus() -> list[str]:
    """As torch names them. Apple's MPS is one."""
    import torch

    cuda = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return cuda or (["mps"] if torch.backends.mps.is_available() else [])


def decoding_device() -> str:
    return _own_gpu or next(iter(gpus()), "cpu")


def spread_over_gpus(tasks: Iterable[Task], set_up_worker: Task) -> None:
    """Run tasks that store their results, one on each GPU. Without several GPUs they run here, in turn.

    Each GPU has a process, since threads would wait for each other's Python and their speeds mean nothing.
    """
    tasks = iter(tasks)
    if (first := next(tasks, None)) is None:  # and torch is not imported
        return
    tasks, devices = chain([first], tasks), gpus()
    if len(devices) < 2:
        for task in tasks:
            task()
        return
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    unclaimed = context.SimpleQueue()
    for device in devices:
        unclaimed.put(device)
    with ProcessPoolExecutor(len(devices), context, _start_worker, (unclaimed, set_up_worker)) as pool:
        running: set[Future[object]] = set()
        try:
            for task in tasks:  # drawn only as GPUs come free, since a task may hold much text
                running.add(pool.submit(task))
                running = _wait_until_fewer(running, len(devices))
            _wait_until_fewer(running, 1)
        except BrokenProcessPool:
            raise UserError(
                "a decoding process died, maybe out of memory: the same command carries on"
            ) from None
        finally:
            for worker in multiprocessing.active_children():
                worker.terminate()  # a result is stored whole or not at all


def _wait_until_fewer(running: set[Future[object]], limit: int) -> set[Future[object]]:
    while len(running) >= limit:
        done, running = wait(running, return_when=FIRST_COMPLETED)
        for future in done:
            future.result()  # raises what the task raised
    return running


def _start_worker(unclaimed: "SimpleQueue[str]", set_up: Task) -> None:
    import torch

    global _own_gpu
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the experiment stops its workers
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _own_gpu = unclaimed.get()
    if _own_gpu.startswith("cuda"):
        torch.cuda.set_device(_own_gpu)
    set_up()


def _exit_with_parent() -> None:
    """A killed experiment must leave nothing that holds a GPU."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
