"""A function of tensors as a shared library, by torch.export and AOTInductor."""

import builtins
import os
import shutil
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from mmnmt.errors import UserError
from mmnmt.runtime.private_operators import int8_convolution, int8_linear, onednn_linear, works

Function = Callable[..., list[Tensor]]

_OPTIONS = {
    "cpp.threads": 1,  # each core has a batch of its own
    "pattern_matcher": False,  # its fusions with products need constant weights
    "cpp.enable_floating_point_contract_flag": "fast",  # fused multiply-adds
    "assert_indirect_indexing": False,  # search makes every index, and verifying one stops a loop's fusion
}


def require_compiler() -> None:
    compiler = os.environ.get("CXX", "g++" if sys.platform == "linux" else "clang++")
    if not shutil.which(compiler):
        raise UserError(f"--compile needs a C++ compiler, and {compiler} is not here: install it, or set CXX")


def trace(function: Function, one: Sequence[Tensor], other: Sequence[Tensor]) -> torch.export.ExportedProgram:
    """A size is a symbol if it differs between the two examples of the inputs."""
    symbols = tuple(
        {axis: torch.export.Dim.DYNAMIC for axis in range(a.ndim) if a.shape[axis] != b.shape[axis]}
        for a, b in zip(one, other, strict=True)
    )
    # Only sizes and types count, and oneDNN's layouts cannot be traced.
    inputs = tuple(torch.empty(own.shape, dtype=own.dtype) for own in one)
    with warnings.catch_warnings(action="ignore"), patch("builtins.len", _symbolic_len):
        return torch.export.export(_AsModule(function), inputs, dynamic_shapes=(symbols,))


def used_inputs(program: torch.export.ExportedProgram, count: int) -> list[int]:
    """Among the last `count`."""
    inputs = program.graph.find_nodes(op="placeholder")
    return [index for index, node in enumerate(inputs[len(inputs) - count :]) if node.users]


def build(program: torch.export.ExportedProgram, library: Path) -> None:
    """The folder also gets the generated C++."""
    options = _OPTIONS | {"aot_inductor.output_path": str(library)}
    with warnings.catch_warnings(action="ignore"), _taking_packed_weights():
        torch._inductor.aot_compile(program.module(), program.example_inputs[0], options=options)


def _taking_packed_weights() -> AbstractContextManager[Any]:
    """Inductor's own rules for oneDNN's layers want constant weights. These just call oneDNN."""
    from torch._inductor import ir, lowering, mkldnn_ir

    def in_float(*given: Any) -> Any:
        return ir.TensorBox.create(mkldnn_ir.LinearUnary.create(*given))

    def in_int8(call: Any, rows: Any, scale: float, zero_point: int, *others: Any) -> Any:
        numbers = torch.tensor(scale), torch.tensor(zero_point, dtype=torch.int32)
        constants = map(lowering.V.graph.add_tensor_constant, numbers)
        return ir.TensorBox.create(call.create(rows, *constants, *others))

    rules: dict[Any, Callable[..., Any]] = {}
    if works(onednn_linear):
        rules[torch.ops.mkldnn._linear_pointwise.default] = in_float
    if works(int8_linear):
        rules[torch.ops.onednn.qlinear_pointwise.default] = partial(in_int8, mkldnn_ir.QLinearPointwisePT2E)
    if works(int8_convolution):
        rules[torch.ops.onednn.qconv_pointwise.default] = partial(in_int8, mkldnn_ir.QConvPointWisePT2E)
    return patch.dict(lowering.lowerings, rules)


class _AsModule(nn.Module):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.function = function

    def forward(self, *tensors: Tensor) -> list[Tensor]:
        return self.function(*tensors)


def _symbolic_len(sized: Any, plain_len: Callable[[Any], int] = builtins.len) -> int:
    """Python's own would turn a symbol into the example's size."""
    return sized.shape[0] if isinstance(sized, Tensor) and sized.ndim else plain_len(sized)
