"""Running an update as one CUDA graph, where its kernels are too small to be launched singly."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim import Optimizer

from rlyard.system.devices import upload

Update = Callable[..., Mapping[str, Tensor]]  # From the inputs and any options, to scalar metrics.
PLAIN_UPDATES = 3  # Optimisers and libraries set up their memory in these, before any recording.


def records_graphs(device: torch.device) -> bool:
    return device.type == "cuda"


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: dict[str, Tensor]
    names: list[str]
    metrics: Tensor


class GraphedUpdate:
    """Calls an update with its inputs on the device. A GPU records it once, and then replays it.

    The update must read nothing back from the device, and whatever varies between calls must be
    in a tensor, in the options or in an optimiser's `lr`. Each set of options and of shapes has a
    graph of its own. The optimisers must be fused, or else take `lr` as a tensor.
    """

    def __init__(
        self,
        update: Update,
        optimizers: Iterable[Optimizer],
        device: torch.device,
        may_record: bool = True,
    ) -> None:
        self._update, self._optimizers, self._device = update, list(optimizers), device
        self._records = may_record and records_graphs(device)
        self._rates: dict[tuple[int, int], Tensor] = {}
        self._calls: Counter[Hashable] = Counter()
        self._recordings: dict[Hashable, _Recording] = {}
        if self._records:
            self._stream = torch.cuda.Stream(device)  # The default stream can't be recorded.
            for optimizer in self._optimizers:  # Loading replaces the memory that a graph uses.
                optimizer.register_load_state_dict_post_hook(lambda _: self._forget())

    def _forget(self) -> None:
        self._calls.clear()
        self._recordings.clear()

    def __call__(self, inputs: Mapping[str, Any], *options: Hashable) -> dict[str, Tensor]:
        given = {name: upload(values, self._device) for name, values in inputs.items()}
        if not self._records:
            return dict(self._update(given, *options))
        key = options, tuple((name, values.shape) for name, values in given.items())
        self._calls[key] += 1
        with self._rates_on_the_device():
            if self._calls[key] <= PLAIN_UPDATES:
                return self._run_plainly(given, options)
            if key not in self._recordings:
                self._recordings[key] = self._record(given, options)
        recording = self._recordings[key]
        for name, values in given.items():
            recording.inputs[name].copy_(values)
        recording.graph.replay()
        return dict(zip(recording.names, recording.metrics.clone(), strict=True))

    def _run_plainly(
        self, given: Mapping[str, Tensor], options: tuple[Hashable, ...]
    ) -> dict[str, Tensor]:
        usual = torch.cuda.current_stream(self._device)
        self._stream.wait_stream(usual)
        with torch.cuda.stream(self._stream):
            metrics = {name: each.detach() for name, each in self._update(given, *options).items()}
        usual.wait_stream(self._stream)
        return metrics

    def _record(self, given: Mapping[str, Tensor], options: tuple[Hashable, ...]) -> _Recording:
        inputs, graph = {name: each.clone() for name, each in given.items()}, torch.cuda.CUDAGraph()
        # In this mode, other threads may go on using the GPU meanwhile.
        with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
            metrics = self._update(inputs, *options)
            stacked = torch.stack([each.detach().float() for each in metrics.values()])
        return _Recording(graph, inputs, list(metrics), stacked)

    @contextmanager
    def _rates_on_the_device(self) -> Iterator[None]:
        """Put each learning rate in a tensor that stays in one place, where a graph can read it."""
        changed = []
        for number, optimizer in enumerate(self._optimizers):
            for index, group in enumerate(optimizer.param_groups):
                if (number, index) not in self._rates:
                    self._rates[number, index] = torch.zeros((), device=self._device)
                changed.append((group, group.copy()))
                group["lr"] = self._rates[number, index].fill_(group["lr"])
                if "capturable" in group:
                    group["capturable"] = True
        try:
            yield
        finally:
            for group, before in changed:
                group.update(before)
