"""The device: tensors that keep their values on the CPU, and one function that runs their operators."""

from collections import Counter
from functools import cache, partial
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.optim import optimizer
from torch.utils import _foreach_utils, backend_registration

from simulated.rules import Refused, Rules

NAME = "simulated"

# Running totals. `launches` are kernels, `uploads` are copies from the host, and at each of the
# `synchronisations` the host waits for all the work that it has queued.
tally = Counter()

aten = torch.ops.aten
_COMPOSITE = torch.DispatchKey.CompositeImplicitAutograd
_ALLOCATIONS = {aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty, aten.new_empty_strided}
_WITHOUT_KERNEL = _ALLOCATIONS | {aten._unsafe_view, aten.unsafe_split, aten.resize_}
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
_ATTENTION = aten.scaled_dot_product_attention.default
_FUSED = {aten.lstm.input, aten.lstm.data, _ATTENTION}  # one call to a library, where the CPU makes many
_READ_BY_HOST = {(aten._pack_padded_sequence, "lengths"), (aten.lstm, "batch_sizes")}

_rules = Rules()
_libraries = []  # a registration lasts as long as its library


class DeviceTensor(Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        if host.dtype in _rules.missing_dtypes:
            raise Refused(f"the device has no {host.dtype}")
        tensor = Tensor._make_wrapper_subclass(
            cls, host.shape, host.stride(), host.storage_offset(), dtype=host.dtype, device=f"{NAME}:0"
        )
        tensor.host = host
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return _dispatch(operator, *args, **kwargs or {})

    def numpy(self, *, force=False):
        if not force:
            raise Refused("numpy() needs a tensor on the CPU")
        return self.detach().cpu().numpy()

    # torch does the rest by reading a tensor's memory, and a wrapper has none.
    def tolist(self):
        return self.cpu().tolist()

    def __format__(self, specification):
        return format(self.detach().cpu(), specification)

    def __repr__(self):
        return f"DeviceTensor({self.host})"

    def __reduce_ex__(self, protocol):
        return self.host.__reduce_ex__(protocol)


def install(rules):
    """Register the device, which cannot be undone, and give it."""
    global _rules
    _rules = rules
    backend_registration._setup_privateuseone_for_python_backend(NAME)
    torch.get_device_module(NAME).get_amp_supported_dtype = lambda: [torch.float16, torch.bfloat16]
    torch.autograd.set_multithreading_enabled(False)

    factories, fused = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
    factories.fallback(_dispatch, "PrivateUse1")
    for operator in _FUSED:
        fused.impl(operator, partial(_run_fused, operator), "AutogradPrivateUse1")
    _libraries.extend([factories, fused])

    # Optimizers and clipping use `_foreach_*` operators on the types that are listed here.
    for module in optimizer, _foreach_utils:
        module._foreach_supported_types.append(DeviceTensor)

    torch.tensor, torch.as_tensor = map(_by_way_of_host, (torch.tensor, torch.as_tensor))
    nn.Module._apply = _swapping_parameters(nn.Module._apply)
    return torch.device(NAME, 0)


def _by_way_of_host(make):
    """Functions that make a tensor from Python's values would bypass the fallback."""

    def made(data, dtype=None, device=None, **options):
        if device is None or isinstance(data, Tensor) or torch.device(device).type != NAME:
            return make(data, dtype=dtype, device=device, **options)
        return make(data, dtype=dtype, **options).to(device)

    return made


def _swapping_parameters(apply):
    """A parameter changes class as it moves. Swapping keeps its identity, so tied weights stay tied."""

    def swapping(module, *args, **kwargs):
        with patch.object(torch.__future__, "_swap_module_params_on_conversion", True):
            return apply(module, *args, **kwargs)

    return swapping


def _dispatch(operator, *args, **kwargs):
    if operator in _FUSED:
        return _run_fused(operator, *args, **kwargs)
    if _is_composite(operator):  # under inference mode these arrive whole
        return operator._op_dk(_COMPOSITE, *args, **kwargs)
    if operator.name() in _rules.missing_operators:
        raise Refused(f"the device has no kernel for {operator.name()}")
    if operator is aten.copy_.default:
        return _copy(*args, **kwargs)
    if kwargs.get("device") == torch.device("cpu"):  # a copy to the host, or a `zeros_like` there
        tally["synchronisations"] += operator is aten._to_copy.default
        return operator(args[0].host, **kwargs)
    _check_operands(operator, args, kwargs)
    _count(operator, args)
    return _compute(operator, args, kwargs)


@cache
def _is_composite(operator):
    """Whether torch defines it by other operators, on every device."""
    has_kernel = partial(torch._C._dispatch_has_kernel_for_dispatch_key, operator.name())
    return has_kernel(_COMPOSITE) and not has_kernel(torch.DispatchKey.CPU)


@cache
def _parameters(operator):
    """Each one's name, and whether the operator writes to it."""
    return {own.name: own.is_write for own in operator._schema.arguments}


def _operands(operator, args, kwargs):
    return dict(zip(_parameters(operator), args, strict=False)) | kwargs


def _check_operands(operator, args, kwargs):
    for name, operand in _operands(operator, args, kwargs).items():
        is_list = isinstance(operand, list | tuple)
        for tensor in operand if is_list else [operand]:
            if not isinstance(tensor, Tensor):
                continue
            if (operator.overloadpacket, name) in _READ_BY_HOST:
                if not tensor.is_cpu:
                    raise Refused(f"{operator.name()} wants `{name}` on the CPU")
            elif tensor.is_cpu:
                is_scalar = tensor.ndim == 0 and not is_list and not _parameters(operator)[name]
                is_index = name == "indices" and operator.overloadpacket in _INDEXING
                if not (is_scalar or is_index):
                    raise Refused(
                        f"{operator.name()} got `{name}` on the CPU, and other operands on the device"
                    )


def _count(operator, args):
    packet = operator.overloadpacket
    if operator.is_view or packet in _WITHOUT_KERNEL or torch.Tag.inplace_view in operator.tags:
        return
    if packet in _INDEXING:
        for index in (index for index in args[1] if index is not None):
            tally["uploads"] += index.is_cpu
            tally["synchronisations"] += index.is_cpu or index.dtype == torch.bool
    elif torch.Tag.dynamic_output_shape in operator.tags or torch.Tag.data_dependent_output in operator.tags:
        tally["synchronisations"] += 1
    tally["launches"] += packet is not aten._local_scalar_dense  # which only reads a value


def _copy(target, source, non_blocking=False):
    if target.is_cpu:
        tally["synchronisations"] += 1
    elif source.is_cpu:
        tally.update(uploads=1, synchronisations=not non_blocking)
    else:
        tally["launches"] += 1
    _on_host(target).copy_(_on_host(source))
    return target


def _compute(operator, args, kwargs):
    result = operator(*_on_host(args), **{name: _on_host(value) for name, value in kwargs.items()})
    if operator.is_view:  # a view is an inference tensor only if its base is one
        with torch.inference_mode(args[0].is_inference()):
            return _map(DeviceTensor, result)
    if operator is aten._pack_padded_sequence.default:
        return DeviceTensor(result[0]), result[1]  # the batch sizes stay on the host
    written = {}
    for name, operand in _operands(operator, args, kwargs).items():
        if _parameters(operator)[name] and isinstance(operand, DeviceTensor):
            written[id(operand.host)] = operand
            if (operand.shape, operand.stride()) != (operand.host.shape, operand.host.stride()):
                operand.data = DeviceTensor(operand.host)
    return _map(lambda host: written[id(host)] if id(host) in written else DeviceTensor(host), result)


def _run_fused(operator, *args, **kwargs):
    """The CPU's own operator, with the CPU's own gradient."""
    _check_operands(operator, args, kwargs)
    if operator is _ATTENTION and any(part.ndim != 4 or part.stride(-1) != 1 for part in args[:3]):
        return operator._op_dk(_COMPOSITE, *args, **kwargs)  # CUDA's fused kernels take no other layout
    tally["launches"] += 1
    args = _map(lambda tensor: tensor if tensor.is_cpu else _Cross.apply(tensor), args)
    return _map(_Cross.apply, operator(*args, **kwargs))


class _Cross(torch.autograd.Function):
    """From the device to the host or back, uncounted."""

    @staticmethod
    def forward(ctx, tensor):
        return DeviceTensor(tensor.detach()) if tensor.is_cpu else tensor.host.detach()

    @staticmethod
    def backward(ctx, gradient):
        return _Cross.apply(gradient)


def _on_host(value):
    if isinstance(value, torch.device):
        return torch.device("cpu")
    return _map(lambda tensor: getattr(tensor, "host", tensor), value)


def _map(function, value):
    if isinstance(value, list | tuple):
        return type(value)(_map(function, item) for item in value)
    return function(value) if isinstance(value, Tensor) else value
