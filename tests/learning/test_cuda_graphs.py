"""Replayed updates give the weights that plain ones do. A real GPU is used, if there is one."""

import contextlib
import copy
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from pretend_cuda import pretend_cuda

from rlyard.learning import cuda_graphs
from rlyard.learning.cuda_graphs import SWITCH, Graphed
from rlyard.learning.resuming import restore_training, save_training
from rlyard.learning.starting import hold_still
from rlyard.system.determinism import deterministic_kernels
from rlyard.system.errors import UserError
from rlyard.tasks.gymnasium.env import as_batch

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))
import on_gpu

HAS_GPU = torch.cuda.is_available()


@pytest.fixture(autouse=True)
def gpu():
    with contextlib.nullcontext() if HAS_GPU else pretend_cuda(), deterministic_kernels("cuda"):
        yield


@pytest.fixture
def replays(monkeypatch, gpu):
    """A list that grows with each replay."""
    found, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda own: found.append(replay(own)))
    return found


def ones(count=2):
    return torch.ones(count, device="cuda")


def test_a_replay_follows_its_arguments_but_not_a_number_from_outside(replays):
    outside = {"scale": 1.0}
    graphed = Graphed(lambda parts, shift: {"sum": outside["scale"] * parts["x"][0] + shift})
    results = [graphed({"x": [n * ones()]}, n / 2) for n in range(4)]
    outside["scale"] = 100.0
    results.append(graphed({"x": [ones()]}, 0.0))
    assert [each["sum"][0].item() for each in results] == [0, 1.5, 3, 4.5, 1]
    assert len(replays) == 4


def test_each_shape_and_each_constant_has_its_own_graph_up_to_a_limit(replays, monkeypatch):
    monkeypatch.setattr(cuda_graphs, "_MOST_GRAPHS", 3)
    graphed = Graphed(lambda values, power: (2 * values).pow(power).sum())
    calls = [(2, 1), (3, 1), (2, 3), (5, 1)] * 3
    assert [graphed(ones(count), power).item() for count, power in calls] == [4, 6, 16, 10] * 3
    assert len(replays) == 6


def descending(kind=torch.optim.Adam, **settings):
    """A weight, its optimiser, and a graphed step, in which Adam lowers it by the learning rate."""
    weight = torch.zeros(2, device="cuda", requires_grad=True)
    optimizer = kind([weight], lr=1.0, **settings)

    def update(slopes):
        optimizer.zero_grad()
        (slopes * weight).sum().backward()
        optimizer.step()

    return weight, optimizer, Graphed(update, [optimizer])


@pytest.mark.parametrize("fused", [True, False])
def test_a_learning_rate_may_change_and_only_a_fused_optimiser_is_replayed(replays, fused):
    weight, optimizer, graphed = descending(fused=fused)
    for rate in (1.0, 2.0, 4.0, 8.0):
        optimizer.param_groups[0]["lr"] = rate
        graphed(ones())
    assert weight[0].item() == pytest.approx(-15, rel=1e-3) and len(replays) == 3 * fused
    assert optimizer.param_groups[0]["lr"] == 8.0


def test_a_weight_moves_once_it_is_no_longer_held_still():
    weight, optimizer, graphed = descending(fused=True)
    places = []
    hold_still([optimizer], [weight], lambda: len(places) < 3)
    for _ in range(6):
        graphed(ones())
        places.append(round(weight[0].item(), 2))
    assert places == [0, 0, 0, -1, -2, -3]


def test_an_optimiser_that_was_loaded_again_goes_on_from_that_state():
    weight, optimizer, graphed = descending(fused=True)
    graphed(ones())
    saved = copy.deepcopy(optimizer.state_dict())
    for _ in range(3):
        graphed(ones())
    optimizer.load_state_dict(saved)
    for _ in range(3):
        graphed(ones())
    assert optimizer.state[weight]["step"].item() == 4


def test_a_copy_of_a_network_replays_its_own_weights():
    class Scale(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.factor, self.graphed = ones(), Graphed(self.forward)

        def forward(self, values):
            return self.factor * values

    original = Scale()
    for _ in range(3):
        original.graphed(ones())
    other = copy.deepcopy(original)
    other.factor.fill_(5)
    assert [other.graphed(ones())[0].item() for _ in range(3)] == [5, 5, 5]


@pytest.mark.skipif(HAS_GPU, reason="A real recording that fails spoils the process's later ones.")
@pytest.mark.parametrize(
    "function",
    [
        lambda values: values.sum().item(),
        lambda values: values + torch.ones(2).to("cuda", non_blocking=True),
        lambda values: values * torch.rand(()),
    ],
)
def test_what_cannot_be_recorded_names_the_switch_which_then_lets_it_run(function, monkeypatch):
    graphed = Graphed(function)
    graphed(ones())
    with pytest.raises(UserError, match=f"{SWITCH}=0"):
        graphed(ones())
    monkeypatch.setenv(SWITCH, "0")
    assert graphed(ones()) is not None


class Corridor(gymnasium.Env):
    """Discrete actions with a mask, a counter, a switch, a one-hot group, and a late reward."""

    observation_space = gymnasium.spaces.Box(-9, 9, (6,), np.float32)
    action_space = gymnasium.spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time = 0, 0
        return self._seen()

    def step(self, action):
        self.place, self.time = self.place + int(action < 3), self.time + 1
        observation, info = self._seen()
        return observation, float(self.place == 8), self.place == 8, self.time == 20, info

    def _seen(self):
        values = [self.place, self.time % 2, *np.eye(3)[self.time % 3], self.np_random.normal()]
        mask = np.arange(5) != 3 + self.time % 2
        return np.array(values, np.float32), {"action_mask": mask}


SMALL_DREAMER = {
    **{"rssm": {"hidden": 8, "deter": 8, "stoch": 4}, "dataset": {"batch": 4, "length": 6}},
    **{"imag_horizon": 2, "imag_starts": 4, "pretrain": 2, "prefill": 0, "steps": 18},
    **{"train_every": 3, "train_steps": 1},
}
SMALL_MBMPO = {
    **{"steps": 20, "iterations": 3, "meta_steps": 2, "horizon": 2, "starts": 4, "width": 8},
    **{"meta_epochs": 1, "ensemble": {"members": 2, "width": 8, "max_updates": 4}},
}
# A case of the benchmark, changes to its settings, its steps, and any other environment.
RUNS = {
    "apg": ("apg", {"batch_size": 6, "days": 1, "width": 8, "district_sizes": [2, 3]}, 10, None),
    "heat_apg": ("heat_apg", {"batch_size": 5, "width": 8, "memory": 4}, 4, None),
    "site_apg": ("site_apg", {"batch_size": 4, "width": 8}, 6, None),
    "bc": ("bc", {}, 6, None),
    "iql": ("iql", {"updates": 8}, 6, None),
    "dt": ("dt", {"batch_size": 4, "context": 3, "dropout": 0.1}, 6, None),
    "dreamer": ("dreamer", SMALL_DREAMER, 12, None),
    "dreamer, from every state": (
        "dreamer",
        SMALL_DREAMER | {"imag_starts": 0, "pretrain": 9},
        9,
        None,
    ),
    "dreamer, continuous": ("dreamer-gymnasium", SMALL_DREAMER, 24, None),
    "dreamer, discrete": ("dreamer-gymnasium", SMALL_DREAMER, 24, Corridor),
    "dreamer, surviving": ("dreamer-gymnasium", SMALL_DREAMER, 24, "CartPole-v1"),
    "mbmpo": ("mbmpo", SMALL_MBMPO, 3, None),
    "mbmpo, continuous": ("mbmpo-gymnasium", SMALL_MBMPO, 3, None),
    "mbmpo, discrete": ("mbmpo-gymnasium", SMALL_MBMPO, 3, Corridor),
}


@pytest.mark.parametrize("run", RUNS)
def test_a_resumed_learner_ends_with_graphs_as_an_unbroken_one_does_without(
    run, replays, monkeypatch, tmp_path
):
    name, changes, steps, env = RUNS[run]
    monkeypatch.setattr("rlyard.agents.apg.heat.training._SEASON_UPDATES", 3)
    if env:
        case = on_gpu.CASES[name]._replace(
            make_env=lambda: as_batch(env() if callable(env) else env)
        )
        monkeypatch.setitem(on_gpu.CASES, name, case)

    def weights(resumes_at=None):
        trainer = on_gpu.trainer_for(name, changes, "cuda", tmp_path)
        for number in range(steps):
            if number == resumes_at:
                save_training(tmp_path / "checkpoint", trainer)
                restore_training(tmp_path / "checkpoint", trainer)
            trainer.step()
        return {key: each.cpu() for key, each in trainer.networks.state_dict().items()}

    replayed = weights(resumes_at=steps // 3)
    assert len(replays) >= 2
    monkeypatch.setenv(SWITCH, "0")
    torch.testing.assert_close(replayed, weights(), rtol=0, atol=0)
