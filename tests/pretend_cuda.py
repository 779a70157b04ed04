"""A stand-in for a GPU, which finds device faults on a machine that has none.

    with pretend_cuda():
        policy = train(..., device="cuda")

Every tensor is really on the CPU, but those that were put on "cuda" say that they are there. As on
a real GPU, it is an error to compute with tensors of both devices, to give one on the GPU to NumPy,
or to draw with the other device's generator. Kernels, mixed precision and CUDA's own random state
are not imitated: both devices draw from the CPU's, so a run gives the numbers that it gives there.

In torch's deterministic mode, it raises for the operations that `use_deterministic_algorithms`
documents as having no deterministic kernel on CUDA.

`with pretend_cuda() as stalls` gives a list that grows by a line for each call that would wait for
the GPU: reading a value, a shape that depends on values, or a copy that is not `non_blocking`.

CUDA graphs are imitated by `pretend_graphs`. A recording may not wait for the GPU, and may not copy
to it or draw on the CPU, since a replay would repeat neither.
"""

import traceback
import weakref
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pretend_graphs
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

GPU = torch.device("cuda", 0)
_CPUGenerator = torch.Generator
# Memory is tracked, not tensors, so that views and `parameter.data = ...` need no special care.
_gpu_memory = weakref.WeakSet()


class DeviceFault(RuntimeError):
    """The code would fail on a real GPU."""


@contextmanager
def pretend_cuda():
    """Torch finds one GPU while this is open."""
    cuda = mock.patch.multiple(
        torch.cuda,
        is_available=lambda: True,
        device_count=lambda: 1,
        current_device=lambda: 0,
        get_device_name=lambda device=None: "a pretend GPU",
        get_device_capability=lambda device=None: (9, 0),
        get_arch_list=lambda: ["sm_90"],
        is_bf16_supported=lambda including_emulation=True: False,
        is_current_stream_capturing=lambda: False,
        default_stream=lambda device=None: None,
        get_rng_state=lambda device=None: torch.get_rng_state(),
        set_rng_state=lambda state, device=None: torch.set_rng_state(state),
        manual_seed_all=lambda seed: None,
    )
    # Optimisers ask the accelerator, if there is one, whether it is recording a graph.
    no_streams = mock.patch.object(torch.accelerator, "current_accelerator", return_value=None)
    generators = mock.patch.object(torch, "Generator", _AnyGenerator)
    no_cudnn = mock.patch.object(torch.backends.cudnn, "is_acceptable", return_value=False)
    with cuda, pretend_graphs.installed(), no_streams, generators, no_cudnn, _TwoDevices() as mode:
        yield mode.stalls


def _names_gpu(place):
    """`place` is a device, its name or index, or a tensor on it."""
    if isinstance(place, Tensor):
        with torch._C.DisableTorchFunction():
            return place.untyped_storage() in _gpu_memory
    return isinstance(place, int) or torch.device(place).type == "cuda"


def _tensors_in(value):
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors_in(item)


def _put_on_gpu(result):
    _gpu_memory.update(tensor.untyped_storage() for tensor in _tensors_in(result))
    return result


class _AnyGenerator(_CPUGenerator):
    """Draws on the CPU, and remembers the device that it was made for."""

    def __new__(cls, device="cpu"):
        return _CPUGenerator.__new__(cls, "cpu")

    def __init__(self, device="cpu"):
        self.is_for_gpu = _names_gpu(device)


def _compute(function, *args, **kwargs):
    """The rule for most functions: all inputs are on one device, and so is the result."""
    inputs = list(_tensors_in([args, list(kwargs.values())]))
    on_cpu = [tensor for tensor in inputs if not _names_gpu(tensor)]
    uses_gpu = len(on_cpu) < len(inputs)
    name = function.__name__
    if uses_gpu and on_cpu:
        # A CPU scalar may take part, but can't receive the result.
        is_in_place = name.endswith("_") and not name.endswith("__")
        overwrites_cpu = is_in_place and any(tensor is args[0] for tensor in on_cpu)
        joins = name in ("stack", "cat")
        if overwrites_cpu or joins or any(tensor.ndim for tensor in on_cpu):
            raise DeviceFault(f"{name} got tensors on both cuda and the CPU.")
    if kwargs.get("device") is not None:
        uses_gpu, kwargs["device"] = _names_gpu(kwargs["device"]), "cpu"
    generator = kwargs.get("generator")
    if generator is not None and getattr(generator, "is_for_gpu", False) != uses_gpu:
        raise DeviceFault(f"{name} got a generator for the other device.")
    result = function(*args, **kwargs)
    return _put_on_gpu(result) if uses_gpu else result


def _transfer(tensor, to_gpu, dtype=None, copy=False):
    result = tensor.to(dtype or tensor.dtype, copy=copy or to_gpu != _names_gpu(tensor))
    return _put_on_gpu(result) if to_gpu else result


def _to(function, tensor, *args, device=None, dtype=None, copy=False, **_):
    for argument in args:
        if isinstance(argument, Tensor):
            device, dtype = argument, argument.dtype
        elif isinstance(argument, torch.dtype):
            dtype = argument
        elif isinstance(argument, str | torch.device):
            device = argument
    return _transfer(tensor, _names_gpu(tensor if device is None else device), dtype, copy)


def _as_tensor(function, data, dtype=None, device=None):
    """It copies only where it must, so the result may share the memory of `data`."""
    return _to(function, function(data), dtype=dtype, device=device)


def _like_first(function, tensor, *args, **kwargs):
    """The other arguments may be anywhere: they are copied, or give only a shape."""
    result = function(tensor, *args, **kwargs)
    return _put_on_gpu(result) if _names_gpu(tensor) else result


def _index(function, tensor, index, *value):
    if not _names_gpu(tensor) and any(map(_names_gpu, _tensors_in(index))):
        raise DeviceFault("A tensor on the CPU got an index on cuda.")
    # Assigning to a slice copies across devices, but assigning to chosen elements doesn't.
    if any(each.ndim for each in _tensors_in(index)):
        for each in _tensors_in(value):
            if each.ndim and _names_gpu(each) != _names_gpu(tensor):
                raise DeviceFault("Indexed assignment got tensors on both cuda and the CPU.")
    return _like_first(function, tensor, index, *value)


def _attribute(getter, tensor):
    claims = {"device": GPU, "is_cuda": True, "is_cpu": False}
    name = getattr(getter.__self__, "__name__", None)
    if name in claims and _names_gpu(tensor):
        return claims[name]
    return _like_first(getter, tensor)  # Such as `grad`, which autograd makes out of our sight.


def _to_numpy(function, tensor, *args, **kwargs):
    if _names_gpu(tensor) and not kwargs.get("force"):
        raise DeviceFault("NumPy got a tensor on cuda. Call .cpu() first.")
    return function(tensor, *args, **kwargs)


def _unchecked(function, *args, **kwargs):
    return function(*args, **kwargs)


_RULES = {
    "to": _to,
    "cpu": lambda function, tensor: _transfer(tensor, to_gpu=False),
    "cuda": lambda function, tensor, *args, **kwargs: _transfer(tensor, to_gpu=True),
    "as_tensor": _as_tensor,
    "__get__": _attribute,
    **dict.fromkeys(("numpy", "__array__"), _to_numpy),
    **dict.fromkeys(("__getitem__", "__setitem__"), _index),
    **dict.fromkeys(("copy_", "expand_as", "view_as", "__deepcopy__"), _like_first),
    # What `nn.Module.to` calls.
    **dict.fromkeys(("_parse_to", "_has_compatible_shallow_copy_type", "__set__"), _unchecked),
}


_READS = {"item", "tolist", "numpy", "__bool__", "__float__", "__int__", "__index__", "__format__"}
_READS |= {"nonzero", "masked_select", "unique", "bincount", "equal", "allclose", "multinomial"}


def _stalls(name, args, kwargs, result):
    first = next(_tensors_in(args), None)
    from_gpu = first is not None and _names_gpu(first)
    if name in ("to", "cpu", "cuda", "as_tensor", "tensor"):
        to_gpu = _names_gpu(result)
        return to_gpu != from_gpu and not (to_gpu and kwargs.get("non_blocking"))
    if name == "copy_":
        return from_gpu != _names_gpu(args[1]) and not (from_gpu and kwargs.get("non_blocking"))
    if name in ("__getitem__", "__setitem__"):
        return from_gpu and any(
            map(_index_stalls, args[1] if type(args[1]) is tuple else args[1:2])
        )
    if name == "repeat_interleave":
        return from_gpu and isinstance(args[1], Tensor)
    return from_gpu and (name in _READS or name == "new_tensor")


def _needs_the_cpu(name, args, result):
    """Whether the call draws random numbers on the CPU, or copies from it."""
    if name.startswith("rand"):
        return not _names_gpu(result)
    source = args[1:2] if name == "copy_" else args[:1] if name in ("to", "cuda") else ()
    return any(_names_gpu(result) and not _names_gpu(each) for each in source)


def _index_stalls(index):
    """An index on the CPU is copied, a mask is counted, and a scalar on the GPU is read."""
    if not isinstance(index, Tensor):
        return isinstance(index, list | np.ndarray)
    return index.dtype == torch.bool or _names_gpu(index) == (index.ndim == 0)


def _argument(args, kwargs, place, name):
    return args[place] if len(args) > place else kwargs.get(name)


def _always(args, kwargs):
    return True


def _one_of(place, name, *values):
    return lambda args, kwargs: _argument(args, kwargs, place, name) in values


# By the start of a function's name: whether a call has no deterministic kernel.
_UNREPEATABLE = {
    **dict.fromkeys(("nll_loss", "max_unpool", "put", "histc"), _always),
    # With classes as its targets, and not probabilities, it is `nll_loss`.
    "cross_entropy": lambda args, kwargs: args[0].shape != args[1].shape,
    "bincount": lambda args, kwargs: _argument(args, kwargs, 1, "weights") is not None,
    "scatter_reduce": _one_of(4, "reduce", "prod", "amax", "amin"),
}
_UNREPEATABLE_GRADIENT = {
    **dict.fromkeys(("avg_pool3d", "adaptive_avg_pool", "adaptive_max_pool"), _always),
    **dict.fromkeys(("fractional_max_pool", "grid_sample"), _always),
    "interpolate": _one_of(3, "mode", "linear", "bicubic", "trilinear"),
    "pad": _one_of(2, "mode", "reflect"),
    "embedding_bag": _one_of(6, "mode", "max"),
}


def _refuse_if_unrepeatable(name, args, kwargs, result):
    def is_listed(rules):
        return any(name.startswith(start) and rule(args, kwargs) for start, rule in rules.items())

    def refuse(operation):
        if torch.get_deterministic_debug_mode() == 2:  # That is on, and not just warning.
            raise RuntimeError(
                f"{operation} does not have a deterministic implementation, but you set "
                "'torch.use_deterministic_algorithms(True)'."
            )

    if not name.startswith((*_UNREPEATABLE, *_UNREPEATABLE_GRADIENT)):
        return
    output = next(_tensors_in(result))
    if _names_gpu(output) and is_listed(_UNREPEATABLE):
        refuse(f"{name}_cuda")
    if _names_gpu(output) and output.requires_grad and is_listed(_UNREPEATABLE_GRADIENT):
        output.register_hook(lambda _: refuse(f"{name}_backward_cuda"))


class _TwoDevices(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.stalls = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        result = _RULES.get(name, _compute)(function, *args, **kwargs)
        _refuse_if_unrepeatable(name, args, kwargs, result)
        stalls = _stalls(name, args, kwargs, result)
        if stalls or (pretend_graphs.recordings and _needs_the_cpu(name, args, result)):
            caller = traceback.extract_stack(limit=2)[0]
            # These two ask C++ for the gradients' device, and are told the real one.
            if not caller.filename.endswith(("clip_grad.py", "adam.py")):
                self.stalls.append(f"{name} at {caller.filename}:{caller.lineno}")
                if pretend_graphs.recordings:
                    raise DeviceFault(f"A graph can't record {self.stalls[-1]}.")
        return result
