"""The pretend GPU refuses what a real one refuses, and allows what a real one allows."""

import copy

import numpy as np
import pytest
import torch
from pretend_cuda import DeviceFault, pretend_cuda
from torch import nn

from rlyard.system.devices import choose_device, upload


class KeepsATensorOutsideItsBuffers(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = torch.ones(3)

    def forward(self, values):
        return values * self.scale


MISTAKES = {
    "mixed arithmetic": lambda gpu, cpu: gpu + cpu,
    "a keyword argument": lambda gpu, cpu: torch.add(gpu, other=cpu),
    "a view": lambda gpu, cpu: gpu[1:].T @ cpu[1:],
    "a stacked CPU scalar": lambda gpu, cpu: torch.stack([gpu.sum(), cpu.sum()]),
    "a sum into a CPU scalar": lambda gpu, cpu: cpu.sum().add_(gpu.sum()),
    "a network left behind": lambda gpu, cpu: nn.Linear(3, 1)(gpu),
    "a batch left behind": lambda gpu, cpu: nn.Linear(3, 1).to("cuda")(cpu),
    "no buffer": lambda gpu, cpu: KeepsATensorOutsideItsBuffers().to("cuda")(gpu),
    "noise made on the CPU": lambda gpu, cpu: gpu + torch.randn(gpu.shape),
    "numpy()": lambda gpu, cpu: (2 * gpu).detach().numpy(),
    "asarray": lambda gpu, cpu: np.asarray(gpu),
    "a deep copy": lambda gpu, cpu: copy.deepcopy(gpu).numpy(),
    "an index on the GPU": lambda gpu, cpu: cpu[gpu.argmax(0)],
    "indexed assignment": lambda gpu, cpu: gpu.__setitem__(torch.tensor([1, 0]), cpu),
    "a CPU generator": lambda gpu, cpu: gpu.normal_(generator=torch.Generator()),
    "a GPU generator": lambda gpu, cpu: torch.rand(2, generator=torch.Generator("cuda")),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_planted_mistake_is_caught(mistake):
    with pretend_cuda():
        gpu, cpu = torch.ones(2, 3, device="cuda"), torch.ones(2, 3)
        with pytest.raises(DeviceFault):
            MISTAKES[mistake](gpu, cpu)


def test_what_a_gpu_allows_gives_results_on_the_right_device():
    with pretend_cuda():
        cpu = torch.ones(2, 3)
        gpu = cpu.to(choose_device("auto"))
        on_gpu = [
            gpu * cpu.sum(),
            gpu[torch.tensor([1, 0])],
            gpu.clone().copy_(cpu),
            gpu.double(),
            cpu.to(gpu),
            torch.zeros_like(gpu),
            torch.as_tensor(cpu, device="cuda"),
            torch.rand(2, device=gpu.device, generator=torch.Generator(gpu.device)),
        ]
        on_cpu = [cpu, gpu.cpu(), cpu.clone().copy_(gpu), torch.zeros_like(gpu, device="cpu")]
        assert {each.device.type for each in on_gpu} == {"cuda"}
        assert {each.device.type for each in on_cpu} == {"cpu"}
        assert gpu.cpu().numpy().sum() == 6


WAITS = {
    "item": lambda gpu: gpu.sum().item(),
    "a condition": lambda gpu: bool(gpu.isfinite().all()),
    "a download": lambda gpu: gpu.cpu(),
    "a blocking upload": lambda gpu: torch.ones(2).to("cuda"),
    "a new tensor": lambda gpu: torch.tensor([1.0], device="cuda"),
    "a mask": lambda gpu: gpu[gpu > 0],
    "a list as an index": lambda gpu: gpu[:, [0, 1]],
    "an index on the CPU": lambda gpu: gpu[torch.tensor([0])],
}


@pytest.mark.parametrize("wait", WAITS)
def test_a_wait_for_the_gpu_is_counted(wait):
    with pretend_cuda() as stalls:
        gpu = torch.ones(2, 3, device="cuda")
        gpu[upload(np.array([1, 0]), gpu.device)].sum().sqrt()
        assert not stalls
        WAITS[wait](gpu)
        assert len(stalls) == 1


def test_gradients_and_an_optimiser_s_state_follow_their_weights():
    with pretend_cuda():
        network = nn.Linear(3, 1).to("cuda")
        optimizer = torch.optim.Adam(network.parameters())
        network(torch.ones(3, device="cuda")).sum().backward()
        optimizer.step()
        assert network.weight.grad.is_cuda and optimizer.state[network.weight]["exp_avg"].is_cuda


def test_torch_is_as_it_was_afterwards():
    before = torch.cuda.is_available, torch.Generator
    with pretend_cuda():
        gpu = torch.ones(1, device="cuda")
    assert (torch.cuda.is_available, torch.Generator) == before and gpu.is_cpu
