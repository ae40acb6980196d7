"""Calling what AOTInductor built. torch's own loader holds the interpreter's lock, and ctypes lets it go."""

import ctypes
import os
import weakref
from collections.abc import Sequence
from ctypes import PYFUNCTYPE, byref, c_char_p, c_size_t, c_void_p, py_object
from pathlib import Path

import torch
from torch import Tensor

# torch hands tensors over as capsules, and the library takes the pointers in them.
_to_pointer = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
_to_capsule = PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", ctypes.pythonapi))


class SharedLibrary:
    """Tensors in, tensors out. It checks no shape, type or stride, and any number of threads can call it."""

    def __init__(self, path: Path) -> None:
        self._library = library = ctypes.CDLL(str(path))
        self._container, self._outputs = c_void_p(), c_size_t()
        at_once = c_size_t(os.cpu_count() or 1)
        _check(
            library.AOTInductorModelContainerCreateWithDevice(byref(self._container), at_once, b"cpu", None)
        )
        _check(library.AOTInductorModelContainerGetNumOutputs(self._container, byref(self._outputs)))
        weakref.finalize(self, library.AOTInductorModelContainerDelete, self._container).atexit = False

    def __call__(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        capsules = torch._C._aoti.unsafe_alloc_void_ptrs_from_tensors(list(inputs))
        given = (c_void_p * len(inputs))(*[_to_pointer(own, None) for own in capsules])  # the call frees them
        found = (c_void_p * self._outputs.value)()
        run = self._library.AOTInductorModelContainerRun
        _check(run(self._container, given, c_size_t(len(inputs)), found, self._outputs, None, None))
        return torch._C._aoti.alloc_tensors_by_stealing_from_void_ptrs(
            [_to_capsule(own, None, None) for own in found]
        )


def _check(status: int) -> None:
    if status:
        raise RuntimeError("the compiled step failed, for the reason that it printed above")
