"""A stand-in for CUDA graphs, for `pretend_cuda`.

A recording notes each of torch's lowest operations, with its very tensors and numbers. A replay
does those again, and none of the Python around them. So, as on a GPU, it goes on using a number
that has since changed, or a tensor that has since been replaced.

A real recording does no work, but this one must. The replay after it is therefore skipped.
"""

from contextlib import contextmanager
from unittest import mock

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

recordings = []  # Any graph that is being recorded.


class Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self._operations, self._has_just_run = [], True

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunction():
            given = _views((args, kwargs or {}))
            result = operation(*args, **kwargs or {})
            known = {each.untyped_storage() for each in _tensors(given)}
            is_new = [each.untyped_storage() not in known for each in _tensors(result)]
            writes = operation._schema.is_mutable and torch.Tag.inplace_view not in operation.tags
            if writes or any(is_new):
                self._operations.append((operation, *given, _tensors(_views(result)), is_new))
        return result

    def replay(self):
        if self._has_just_run:
            self._has_just_run = False
            return
        # No tensor here needs a gradient, but an LSTM keeps its workspace only if they are enabled.
        with torch._C.DisableTorchFunction(), torch.inference_mode(), torch.enable_grad():
            for operation, args, kwargs, places, is_new in self._operations:
                results = _tensors(operation(*args, **kwargs))
                for place, result, is_own in zip(places, results, is_new, strict=True):
                    if is_own:
                        place.copy_(result)


def _tensors(value):
    return [each for each in tree_leaves(value) if isinstance(each, Tensor)]


def _views(value):
    """The same memory in new tensors, whose shapes no later operation can change."""
    return tree_map_only(Tensor, Tensor.detach, value)


@contextmanager
def _recording(graph, *settings):
    recordings.append(graph)
    try:
        with graph:
            yield
    finally:
        recordings.pop()


@contextmanager
def installed():
    stand_ins = {"CUDAGraph": Graph, "graph": _recording, "graph_pool_handle": lambda: None}
    with (
        mock.patch.multiple(torch.cuda, Stream=lambda device: None, **stand_ins),
        mock.patch.object(torch._C, "_cuda_clearCublasWorkspaces", create=True),
    ):
        yield
