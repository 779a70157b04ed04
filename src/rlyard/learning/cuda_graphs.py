"""Recording the kernels of an update once, and replaying them as a CUDA graph.

An update of a small network is thousands of tiny kernels, and Python takes far longer to launch one
than a GPU takes to run it. A graph launches them all in one call.
"""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor
from torch.optim import Optimizer

from rlyard.learning.starting import is_held_still
from rlyard.system.errors import UserError
from rlyard.system.nested import leaves, mapped, outline

SWITCH = "RLYARD_CUDA_GRAPHS"
_MOST_GRAPHS = 32  # For one function. Further kinds of call are launched kernel by kernel.
Result = TypeVar("Result")
Number = float | Tensor  # A float, as a graphed function gets it.


class Graphed(Generic[Result]):
    """A function whose work on a GPU is replayed as a graph. On the CPU it is simply called.

    A replay gives the same numbers as a call, random ones too, if the function keeps these rules:

    - Whatever changes between calls is an argument, a learning rate of `optimizers`, or a tensor
      that is changed in place. Arguments may be nested, as `system.nested` says.
    - It reads no value from the GPU, copies none to it, and draws no random number on the CPU.
    - It leaves its arguments as they are, and its only effects are changes of tensors in place.

    On a GPU, a float argument arrives as a tensor. Each combination of the tensors' shapes and of
    the other arguments has a graph of its own. Results have no gradient there.
    """

    def __init__(
        self, function: Callable[..., Result], optimizers: Iterable[Optimizer] = ()
    ) -> None:
        self._function, self._optimizers = function, list(optimizers)
        self.forget()

    def forget(self) -> None:
        """Discard the graphs, because something that they have recorded is no longer so."""
        self._kinds: dict[Any, _Kind] = {}
        self._place: _Place | None = None
        self._states = [each.state for each in self._optimizers]

    def __getstate__(self) -> dict[str, Any]:
        """Leave the graphs out of a copy, since they work on the original's tensors."""
        return vars(self) | {"_kinds": {}, "_place": None}

    def __call__(self, *arguments: Any) -> Result:
        first = next(each for each in leaves(arguments) if isinstance(each, Tensor))
        if not first.is_cuda:
            return self._function(*arguments)
        optimizers = self._optimizers
        groups = [group for each in optimizers for group in each.param_groups]
        if not all(group.get("fused") or group.get("capturable") for group in groups):
            return self._function(*arguments)  # Such an optimiser counts its steps on the CPU.
        if any(each.state is not kept for each, kept in zip(optimizers, self._states, strict=True)):
            self.forget()  # A checkpoint has replaced the optimiser's tensors.

        key = outline(_described, arguments), *map(is_held_still, optimizers)
        is_new = key not in self._kinds
        kind = self._kinds.get(key) or _Kind(arguments, groups, first.device)
        if len(self._kinds) < _MOST_GRAPHS:
            self._kinds[key] = kind
        kind.fill(arguments, groups)
        # The first call of a kind creates what later ones reuse, such as an optimiser's state.
        if is_new or os.environ.get(SWITCH) == "0":
            with _set_for_now(groups, "lr", kind.rates):
                return _copied(self._function(*kind.arguments))
        if kind.graph is None:
            self._record(kind, groups)
        kind.graph.replay()
        return _copied(kind.results)

    def _record(self, kind: _Kind, groups: Sequence[dict[str, Any]]) -> None:
        self._place = self._place or _Place(kind.numbers.device)
        graph = torch.cuda.CUDAGraph()
        try:
            with (
                _set_for_now(groups, "lr", kind.rates),
                _set_for_now(groups, "capturable", [True] * len(groups)),
                self._place.recording(graph),
            ):
                kind.results = mapped(_detached, self._function(*kind.arguments))
        except RuntimeError as error:
            raise UserError(
                f"An update could not be recorded as a CUDA graph. Set {SWITCH}=0, which gives the "
                f"same weights more slowly. torch says: {error}"
            ) from error
        kind.graph = graph


class _Kind:
    """One kind of call: the memory that its graph reads and writes, and the graph itself."""

    graph: Any = None
    results: Any = None

    def __init__(
        self, arguments: tuple[Any, ...], groups: Sequence[Any], device: torch.device
    ) -> None:
        floats = sum(isinstance(each, float) for each in leaves(arguments))
        self.numbers = torch.empty(len(groups) + floats, device=device)
        places = iter(self.numbers.unbind())
        self.rates = [next(places) for _ in groups]

        def place_for(value: Any) -> Any:
            if isinstance(value, Tensor):
                return torch.empty(value.shape, dtype=value.dtype, device=device)
            return next(places) if isinstance(value, float) else value

        self.arguments = mapped(place_for, arguments)
        self._places = list(leaves(self.arguments))

    @torch.no_grad()
    def fill(self, arguments: tuple[Any, ...], groups: Sequence[dict[str, Any]]) -> None:
        numbers = [float(group["lr"]) for group in groups]
        for place, value in zip(self._places, leaves(arguments), strict=True):
            if isinstance(value, Tensor):
                place.copy_(value, non_blocking=True)
            elif isinstance(value, float):
                numbers.append(value)
        if numbers:
            self.numbers.copy_(torch.tensor(numbers, dtype=torch.float32), non_blocking=True)


class _Place:
    """The stream and the working memory that one function's graphs share.

    They can share it since they run one at a time, and their results are copied out at once.
    """

    def __init__(self, device: torch.device) -> None:
        self._stream, self._pool = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()

    @contextmanager
    def recording(self, graph: torch.cuda.CUDAGraph) -> Iterator[None]:
        was_collecting = gc.isenabled()
        gc.disable()  # CUDA forbids the deletion of an old graph during a recording.
        # cuBLAS keeps a workspace for each stream. The graph must get one in its own memory, or
        # the deletion of another graph could free it.
        torch._C._cuda_clearCublasWorkspaces()
        try:
            with torch.cuda.graph(graph, self._pool, self._stream, "thread_local"):
                yield
        finally:
            torch._C._cuda_clearCublasWorkspaces()
            if was_collecting:
                gc.enable()


@contextmanager
def _set_for_now(groups: Sequence[dict[str, Any]], name: str, values: list[Any]) -> Iterator[None]:
    """Give each of the optimisers' groups its value of a setting, and then restore the old ones."""
    before = [group[name] for group in groups]
    for group, value in zip(groups, values, strict=True):
        group[name] = value
    try:
        yield
    finally:
        for group, value in zip(groups, before, strict=True):
            group[name] = value


def _described(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.shape, value.dtype
    return float if isinstance(value, float) else value


def _detached(value: Any) -> Any:
    return value.detach() if isinstance(value, Tensor) else value


def _copied(results: Any) -> Any:
    return mapped(lambda each: each.detach().clone() if isinstance(each, Tensor) else each, results)
