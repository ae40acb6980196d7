"""How decoding work is done, as against what is computed: device, precision, shortcuts and batches."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar, get_args

import torch
from torch import distributed

from mmnmt.errors import UserError, require_range
from mmnmt.networks.contract import Network
from mmnmt.runtime.layers import accelerate
from mmnmt.runtime.packed import Precision, fastest_precision, pack
from mmnmt.runtime.processes import from_every_process
from mmnmt.runtime.stacking import stack
from mmnmt.search.beam import BeamSearch
from mmnmt.search.ranking import ByScore, Ranking

Item = TypeVar("Item")
Result = TypeVar("Result")

FAST_PRUNE_GAP = 3.0
# Workers share the interpreter's lock, which a compiled step lets go. Further cores share each product.
_MAX_WORKERS, _MAX_COMPILED_WORKERS = 4, 16
_FEW_TYPES = 6000  # a batch's shortlist would hold most of them
_STARTING_WORKERS = threading.Lock()


@dataclass(frozen=True)
class Execution:
    """`fast` decides whichever of `precision`, `prune` and `shortlist` is None."""

    device: torch.device
    batch_size: int = 64
    fast: bool = False
    precision: Precision | None = None
    prune: float | None = None
    shortlist: bool | None = None
    stack: bool | None = None
    compile: bool = False
    shared: bool = False  # every process of the group makes the same calls, and does a part of each

    def __post_init__(self) -> None:
        require_range("batch_size", self.batch_size, 1, 100_000)
        require_range("prune", self.prune or 0, 0)
        if self.compile and self.device.type != "cpu":
            raise UserError(
                f"--compile builds for a CPU, not for {self.device}: leave it out, or give --device cpu"
            )
        if self.precision not in (None, *get_args(Precision)):
            raise UserError(
                f"precision must be one of {', '.join(get_args(Precision))}, got {self.precision!r}"
            )

    @property
    def may_shortlist(self) -> bool:
        return self.fast if self.shortlist is None else self.shortlist

    def shortlists(self, types: int) -> bool:
        return self.may_shortlist and bool(self.shortlist or types > _FEW_TYPES)

    @property
    def weight_format(self) -> tuple[Precision, bool, torch.device, bool]:
        """All that `prepare` depends on."""
        precision = self.precision or (fastest_precision(self.device) if self.fast else "float32")
        return precision, self.may_shortlist, self.device, self.compile

    @property
    def stacks_members(self) -> bool:
        """A CPU pays for arithmetic and not for launches, and has faster layers than stacked ones."""
        is_wanted = self.device.type != "cpu" if self.stack is None else self.stack
        return is_wanted and self.weight_format[0] != "int8" and not self.compile

    def prepare(self, networks: Sequence[Network]) -> Network:
        """Make one fresh network ready to decode, and for nothing else. Several become one stack."""
        first, *others = (network.eval().requires_grad_(False).float() for network in networks)
        if others:
            return accelerate(stack([first, *others], self.device, getattr(torch, self.weight_format[0])))
        pack(accelerate(first.to(self.device)), *self.weight_format)
        if self.compile:
            from mmnmt.runtime.compiled import CompiledNetwork

            return CompiledNetwork(first, self.weight_format[0])
        return first

    def search_class(self, ranking: Ranking) -> Callable[..., BeamSearch]:
        if not (self.compile and type(ranking) is ByScore):
            return BeamSearch
        from mmnmt.runtime.compiled_search import compiled_search

        return compiled_search()

    @property
    def prune_gap(self) -> float:
        return (FAST_PRUNE_GAP * self.fast if self.prune is None else self.prune) or math.inf

    def map(self, work: Callable[[Item], Result], batches: Sequence[Item]) -> list[Result]:
        """Whole batches are dealt out, so their arithmetic is the same however many processes there are."""
        if not self.shared:
            return self._map_here(work, batches)
        rank, ranks = distributed.get_rank(), distributed.get_world_size()
        parts = from_every_process(lambda: self._map_here(work, batches[rank::ranks]))
        return [parts[index % ranks][index // ranks] for index in range(len(batches))]

    def _map_here(self, work: Callable[[Item], Result], batches: Sequence[Item]) -> list[Result]:
        """A step's operations are too small to split well over cores, so each core takes its own batch."""
        work = torch.inference_mode()(work)
        with _STARTING_WORKERS:
            threads = torch.get_num_threads()
            most = _MAX_COMPILED_WORKERS if self.compile else _MAX_WORKERS
            workers = min(threads, len(batches), most) if self.device.type == "cpu" else 1
            pool = _start_workers(workers, threads) if workers > 1 else None
        if pool is None:
            return [work(batch) for batch in batches]
        try:
            return list(pool.map(work, batches[::-1]))[::-1]  # the longest first, so that all end together
        finally:
            pool.shutdown(cancel_futures=True)


def _start_workers(count: int, threads: int) -> ThreadPoolExecutor:
    """Each gets its share. torch also makes that the default for new threads, which is undone."""
    pool, all_started = ThreadPoolExecutor(count), threading.Barrier(count)

    def take_share(_: int) -> None:
        torch.get_num_threads()  # torch sets a thread up on first use, which would undo the next line
        torch.set_num_threads(threads // count)
        all_started.wait()

    list(pool.map(take_share, range(count)))
    torch.set_num_threads(threads)
    return pool
