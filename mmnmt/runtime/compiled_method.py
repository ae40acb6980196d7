"""One method of a network, compiled ahead of time and kept on disk for later processes.

The weights are inputs and the sizes that vary are symbols, so one build serves every model of a shape, and
every batch.
"""

import hashlib
import inspect
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from functools import partial
from itertools import filterfalse, repeat
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from filelock import FileLock
from platformdirs import user_cache_path
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

from mmnmt.errors import UserError
from mmnmt.log import log
from mmnmt.runtime import tracing
from mmnmt.runtime.shared_library import SharedLibrary

_LIBRARY, _WEIGHTS = "method.so", "weights.json"
_BRANCHES = list, tuple
_EVERY_LAYERS = frozenset(vars(nn.Module()))  # attributes, such as the tables of hooks
_TOLERANCE = 0.1  # of a build's relative error. It is to catch a wrong trace, and to pass int8's rounding


class CompiledMethod:
    """Arguments and results are trees of lists and tuples. Only their tensors go through the library."""

    def __init__(self, network: nn.Module, name: str, one: tuple[Any, ...], other: tuple[Any, ...]) -> None:
        """Two examples of the arguments. Any size or number that can vary must differ between them."""
        self._network, self._name, self._weights = network, name, _tensors_of(network)
        method, self._argument_tree = getattr(network, name), _emptied(one)
        arguments = list(zip(_leaves(one), _leaves(other), strict=True))
        self._inputs = [place for place, (leaf, _) in enumerate(arguments) if isinstance(leaf, Tensor)]
        results, other_results = [method(*one)], [method(*other)]
        self._result_tree = _emptied(results)
        pairs = zip(_leaves(results), _leaves(other_results), strict=True)
        self._sources = [_source(pair, arguments) for pair in pairs]

        folder = cache_folder() / f"{name}-{_fingerprint(network)}"
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                tracing.require_compiler()
                log.info(f"compiling `{name}`: a minute or so, once for each shape of model")
                with TemporaryDirectory(dir=folder.parent) as scratch:
                    self._build(arguments, draft := Path(scratch, "draft"))
                    draft.rename(folder)
        self._load(folder)

    def __call__(self, *arguments: Any) -> Any:
        leaves = _leaves(arguments)
        computed = iter(self._library([leaves[place].contiguous() for place in self._inputs] + self._used))
        results = (source(leaves) if source else next(computed) for source in self._sources)
        return _filled(self._result_tree, results)[0]

    def _load(self, folder: Path) -> None:
        used = [self._weights[index] for index in json.loads((folder / _WEIGHTS).read_bytes())]
        self._used, self._library = _joined(used), SharedLibrary(folder / _LIBRARY)

    def _build(self, arguments: Sequence[tuple[Any, Any]], folder: Path) -> None:
        one, other = zip(*arguments, strict=True)
        # A number that varies cannot be built in, so any use of it must fail.
        leaves = [a if isinstance(a, Tensor) or a == b else object() for a, b in arguments]

        def trace(weights: Sequence[Tensor], given: Sequence[Tensor]) -> torch.export.ExportedProgram:
            examples = ([*(own[place] for place in self._inputs), *given] for own in (one, other))
            return tracing.trace(partial(self._on_tensors, leaves, weights), *examples)

        folder.mkdir()
        try:
            with torch.inference_mode(False), torch.no_grad():
                used = tracing.used_inputs(trace(self._weights, self._weights), len(self._weights))
                weights = [self._weights[index] for index in used]
                tracing.build(trace(weights, _joined(weights)), folder / _LIBRARY)
            (folder / _WEIGHTS).write_text(json.dumps(used))
            self._load(folder)
            self._verify(_filled(self._argument_tree, iter(other)))
        except Exception as error:  # the tracer and the compiler have many kinds
            cause = str(error).strip().partition("\n")[0][:200]
            raise UserError(f"cannot compile this network ({cause}): leave --compile out") from error

    def _on_tensors(self, leaves: Sequence[Any], weights: Sequence[Tensor], *tensors: Tensor) -> list[Tensor]:
        """The method as a pure function: the arguments' tensors come first, and then those for `weights`."""
        given, stand_ins = dict(zip(self._inputs, tensors, strict=False)), tensors[len(self._inputs) :]
        arguments = _filled(self._argument_tree, (given.get(*pair) for pair in enumerate(leaves)))
        copies = {id(weight): weight for weight in self._weights}
        copies |= zip(map(id, weights), _parted(stand_ins, weights), strict=True)
        results = _leaves([getattr(deepcopy(self._network, copies), self._name)(*arguments)])
        return [own.contiguous() for own, source in zip(results, self._sources, strict=True) if not source]

    def _verify(self, arguments: Sequence[Any]) -> None:
        found, expected = (_leaves([own(*arguments)]) for own in (self, getattr(self._network, self._name)))
        for a, b, source in zip(found, expected, self._sources, strict=True):
            if not source:
                a, b = (own.float().nan_to_num(torch.nan, neginf=-1) for own in (a, b))
                if not (a - b).norm() <= _TOLERANCE * b.norm():
                    raise ValueError("the build gives other results than the network")


def _leaves(tree: Iterable[Any]) -> list[Any]:
    """torch's own functions for trees would take longer than a small network's step."""
    return [leaf for part in tree for leaf in (_leaves(part) if isinstance(part, _BRANCHES) else (part,))]


def _filled(tree: Any, leaves: Iterator[Any]) -> Any:
    parts = [_filled(part, leaves) if isinstance(part, _BRANCHES) else next(leaves) for part in tree]
    return getattr(tree, "_make", type(tree))(parts)


def _emptied(tree: Any) -> Any:
    return _filled(tree, repeat(None))


def _is_small(weight: Tensor) -> bool:
    return weight.ndim <= 1 and weight.dtype == torch.float32 and not weight.is_mkldnn


def _joined(weights: Sequence[Tensor]) -> list[Tensor]:
    """Each input costs a microsecond a call, so all the scales and biases go in as one."""
    small = [weight.flatten() for weight in weights if _is_small(weight)]
    return [*filterfalse(_is_small, weights), torch.cat(small)] if len(small) > 1 else list(weights)


def _parted(joined: Sequence[Tensor], weights: Sequence[Tensor]) -> Sequence[Tensor]:
    """Undoes `_joined`."""
    if len(joined) == len(weights):
        return joined
    large, small = iter(joined), iter(joined[-1].split([own.numel() for own in weights if _is_small(own)]))
    return [next(small).view(own.shape) if _is_small(own) else next(large) for own in weights]


def _source(result: tuple[Any, Any], arguments: Sequence[tuple[Any, Any]]) -> Any:
    """How a leaf of the results comes from the arguments' leaves. None if the library computes it."""
    one, other = result
    if isinstance(one, int | float | str | None) and one == other:
        return lambda _: one
    if isinstance(one, Tensor | int | float):
        for place, (a, b) in enumerate(arguments):
            if a is one and b is other:  # it is only handed on
                return itemgetter(place)
    if isinstance(one, Tensor):
        return None
    raise UserError(
        f"--compile needs a state of tensors in lists and named tuples, not a {type(one).__name__}"
    )


def cache_folder() -> Path:
    folder = Path(os.environ.get("MMNMT_CACHE") or user_cache_path("mmnmt")) / "compiled"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _attributes(layer: nn.Module) -> dict[str, Any]:
    own = {name: value for name, value in vars(layer).items() if name not in _EVERY_LAYERS}
    return {**layer._parameters, **layer._buffers, **own}


def _tensors_of(network: nn.Module) -> list[Tensor]:
    leaves = tree_leaves(list(map(_attributes, network.modules())))
    return list({id(leaf): leaf for leaf in leaves if isinstance(leaf, Tensor)}.values())


def _fingerprint(network: nn.Module) -> str:
    """Of all that a build depends on: code, settings, the weights' shapes, torch and the processor."""
    numbers = {id(tensor): number for number, tensor in enumerate(_tensors_of(network))}

    def describe(value: Any) -> Any:
        if isinstance(value, Tensor):
            return numbers[id(value)], value.shape, value.dtype, value.is_mkldnn
        return re.sub(r"0x\w+", "", repr(value))  # addresses differ between processes

    layers = [(type(own).__qualname__, tree_map(describe, _attributes(own))) for own in network.modules()]
    package = Path(__file__).parent.parent
    files = {Path(inspect.getfile(kind)) for own in network.modules() for kind in type(own).__mro__[:-1]}
    files |= {path for part in ("networks", "runtime", "search") for path in package.glob(f"{part}/*.py")}
    code = sorted(path.read_bytes() for path in files)
    machine = (
        torch.__version__,
        torch.backends.cpu.get_cpu_capability(),
        sorted(torch.cpu.get_capabilities().items()),
    )
    return hashlib.sha256(repr((layers, code, machine)).encode()).hexdigest()[:20]
