"""What every algorithm must do. One that is added to agents/ needs only an entry in `TOYS`."""

import runpy
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest
import torch
from made_up import BATTERIES, write_district
from made_up_sites import task_of, write_home
from pretend_cuda import DeviceFault, pretend_cuda
from toy_sizes import OWN, TOYS
from toys import match_data
from whole_buildings import heat_task

import rlyard
from rlyard.agents.loading import make_policy
from rlyard.agents.registry import algorithms, find_algorithm, trainable
from rlyard.agents.starting import StartingPoint, check_can_start, settings_with_start
from rlyard.data.collection import record
from rlyard.data.episodes import Dataset
from rlyard.export.onnx_graph import export_policy
from rlyard.learning.algorithm import Algorithm
from rlyard.learning.fit import fit
from rlyard.learning.job import TrainingJob
from rlyard.learning.networks import Standardiser
from rlyard.system.determinism import deterministic_kernels
from rlyard.system.errors import UserError
from rlyard.system.local_ray import local_ray
from rlyard.system.settings import merged
from rlyard.tasks.cage2.config import Cage2Config
from rlyard.tasks.cage2.task import Cage2Task
from rlyard.tasks.district.reward import Reward
from rlyard.tasks.district.task import DistrictTask
from rlyard.tasks.gymnasium.config import GymnasiumConfig
from rlyard.tasks.gymnasium.task import GymnasiumTask
from rlyard.tasks.loading import task_kinds
from rlyard.tasks.rollout import context_for_policy, mean_score, play, transitions

HERE = Path(__file__).parent
MOST_STALLS = 2


class Run(NamedTuple):
    policy: Any
    actions: np.ndarray  # In the test split.
    logs: list[tuple[int, dict[str, Any]]]
    env_steps: int
    best_score: float | None
    devices: set[str] | None  # Of the trainer's weights. None if it has no checkpoints.


def task_with(needs, district, folder):
    if needs <= task_kinds()["district"].provides | {"data"}:
        return district
    if needs <= task_kinds()["cage2"].provides:
        return Cage2Task(Cage2Config(episodes={"validation": 2}))
    return heat_task(folder) if "cooling" in needs else task_of(write_home(folder / "home.csv"))


class Learner:
    """An algorithm on its toy task: `Match` if that has all it needs, or a district or site."""

    def __init__(self, name, district, new_folder):
        if name not in TOYS:
            pytest.fail(f"Add toy sizes for {name} to TOYS in tests/toy_sizes.py.")
        self.algorithm, self.toy, self._new_folder = (
            find_algorithm(TOYS[name].variant_of or name),
            TOYS[name],
            new_folder,
        )
        self.task = district
        if self.algorithm.needs <= task_kinds()["gymnasium"].provides | {"data"}:
            episodes = {"train": 10, "validation": 10, "test": 30}
            config = GymnasiumConfig(episodes=episodes, kwargs={"discrete": self.toy.discrete})
            self.task = GymnasiumTask("toys:Match", config)
        else:
            self.task = task_with(self.algorithm.needs, district, new_folder())
        self.test_env = self.task.make_env("test")
        self.trained = cache(lambda: self.train(short=False))
        self.uninterrupted = cache(self.train)

    def _data(self, short):
        if isinstance(self.task, GymnasiumTask):
            return match_data(self.toy.discrete, episodes=5 if short else 200, skill=self.toy.skill)
        context = (env := self.task.make_env("train", 4)).context
        spaces = context.observation_space, context.action_space
        episodes = record(env, make_policy("random"))
        return Dataset(episodes, *spaces, context.observation_names, dict(context.periods))

    def train(
        self,
        short=True,
        seed=0,
        device="cpu",
        folder=None,
        stop_at_log=None,
        watch=None,
        start=None,
    ):
        """As a stage does. It goes on from any checkpoint in `folder`."""
        algorithm, folder, logs = self.algorithm, folder or self._new_folder(), []

        def log(step, metrics):
            if len(logs) == stop_at_log:
                raise KeyboardInterrupt
            logs.append((step, {name: each for name, each in metrics.items() if name != "fps"}))

        settings = merged(self.toy.full, self.toy.short if short else {})
        settings = merged(algorithm.defaults_given(settings), settings)
        algorithm.check(config := algorithm.Config.parse(settings, "TOYS"))
        job = TrainingJob(seed, device, self.task, lambda: self._data(short), folder, folder, log)
        if start:
            config, job.start = (
                settings_with_start(algorithm, config, {}, start.folder),
                start.load(),
            )
        with closing(job), closing(algorithm.trainer(config, job)) as trainer:
            if watch:
                watch(trainer)
            policy = fit(trainer, job.judge, log, job.checkpoint, start=job.start)
            if device == "cuda" and not job.start:
                assert np.isfinite([*trainer.measure(job).values()]).all()
            devices = None
            if trainer.networks is not None:
                devices = {each.device.type for each in trainer.networks.state_dict().values()}
        counts = trainer.env_steps, trainer.progress.best_score
        return Run(policy, self.actions(policy), logs, *counts, devices)

    def actions(self, policy):
        return play(self.test_env, policy).actions


def assert_same(run, other):
    np.testing.assert_array_equal(run.actions, other.actions)
    assert (run.env_steps, run.best_score) == (other.env_steps, other.best_score)


@pytest.fixture(scope="module")
def district(tmp_path_factory):
    """Each split has other loads. The last building has no battery."""
    folder = tmp_path_factory.mktemp("district")
    for seed, (split, days) in enumerate({"train": 6, "validation": 2, "test": 4}.items()):
        write_district(folder / split, [*BATTERIES, None], days, seed=seed)
    return DistrictTask(folder, "challenge-2022", "fast", Reward())


def each_learner():
    for name in (*trainable(), OWN, *(name for name, toy in TOYS.items() if toy.variant_of)):
        group = "ray" if name in TOYS and TOYS[name].uses_ray else name
        yield pytest.param(name, id=name.partition(":")[0], marks=pytest.mark.xdist_group(group))


@pytest.fixture(scope="module")
def ray():
    """One Ray for all runs, since starting it takes longer than they do."""
    with local_ray():
        yield


@pytest.fixture(scope="module", params=list(each_learner()))
def learner(request, district, tmp_path_factory):
    learner = Learner(request.param, district, lambda: tmp_path_factory.mktemp("run"))
    if learner.toy.uses_ray:
        request.getfixturevalue("ray")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(HERE)  # A user's own learner must be in the working folder.
        yield learner


def test_it_learns_its_toy_task(learner):
    run, sign = learner.trained(), -1 if learner.task.lower_is_better else 1
    baseline = mean_score(learner.test_env, make_policy(learner.toy.baseline))
    assert sign * (mean_score(learner.test_env, run.policy) - baseline) > learner.toy.margin
    if run.best_score is not None:
        assert mean_score(learner.task.make_env("validation"), run.policy) == run.best_score


def test_one_seed_gives_one_result(learner):
    first = learner.uninterrupted()
    torch.rand(1), np.random.random()  # What the process drew before must not matter.
    assert_same(again := learner.train(), first)
    np.testing.assert_equal(again.logs, first.logs)
    other = learner.train(seed=1)
    seed_matters = not np.array_equal(other.actions, first.actions)
    if learner.toy.discrete:  # With two actions to choose from, two policies often agree.
        seed_matters = other.logs != first.logs
    assert seed_matters == learner.algorithm.seeded


def scales_of(policy):
    scales = (each for each in policy.networks.modules() if isinstance(each, Standardiser))
    return [buffer.tolist() for each in scales for buffer in each.buffers()]


def test_it_goes_on_from_a_trained_policy_or_refuses_to(learner, tmp_path):
    if not learner.algorithm.starts_from:
        with pytest.raises(UserError, match="These can: apg, bc"):
            check_can_start(learner.algorithm)
        return
    (source := learner.trained()).policy.save(folder := tmp_path / "source")
    copied = learner.train(seed=1, start=StartingPoint(folder, trains=False))
    np.testing.assert_array_equal(copied.actions, source.actions)
    assert copied.env_steps == 0 and copied.best_score is not None

    last, start = [], StartingPoint(folder)

    def keep_last_policy(trainer):
        close = trainer.close
        trainer.close = lambda: (last.append(trainer.current_policy()), close())

    tuned = learner.train(seed=1, start=start, watch=keep_last_policy)
    sign = -1 if learner.task.lower_is_better else 1
    assert sign * tuned.best_score >= sign * copied.best_score
    assert scales_of(last[0]) == scales_of(source.policy)
    weights = (each.networks.state_dict().values() for each in (last[0], source.policy))
    assert not all(map(torch.equal, *weights)), "Fine-tuning changed nothing."
    baseline = mean_score(learner.test_env, make_policy(learner.toy.baseline))
    assert sign * (mean_score(learner.test_env, last[0]) - baseline) > learner.toy.margin / 2
    resuming = {"seed": 1, "start": start, "folder": tmp_path}
    with pytest.raises(KeyboardInterrupt):
        learner.train(stop_at_log=len(tuned.logs) - 1, **resuming)
    assert_same(learner.train(**resuming), tuned)


def test_an_interrupted_run_ends_as_an_uninterrupted_one(learner, tmp_path):
    whole = learner.uninterrupted()
    with pytest.raises(KeyboardInterrupt):
        learner.train(folder=tmp_path, stop_at_log=len(whole.logs) - 1)
    resumed = learner.train(folder=tmp_path)
    if whole.devices is not None:
        assert len(resumed.logs) < len(whole.logs), "It started again from the beginning."
    assert (resumed.logs[-1][0], resumed.env_steps) == (whole.logs[-1][0], whole.env_steps)
    assert_same(resumed, whole)
    np.testing.assert_equal(resumed.logs, whole.logs[-len(resumed.logs) :])
    assert_same(learner.train(folder=tmp_path), resumed)  # From the checkpoint at its end.


def test_a_saved_policy_acts_the_same(learner, tmp_path):
    run = learner.trained()
    run.policy.conditions = learner.task.conditions
    run.policy.save(tmp_path / "policy")
    loaded = rlyard.load_policy(tmp_path / "policy")
    np.testing.assert_array_equal(learner.actions(loaded), run.actions)
    assert loaded.conditions == learner.task.conditions


def test_an_exported_policy_acts_the_same_or_is_refused(learner, tmp_path):
    policy, env, file = learner.trained().policy, learner.test_env, tmp_path / "policy.onnx"
    policy.conditions = learner.task.conditions
    policy.save(tmp_path / "policy")
    if type(learner.algorithm).export is Algorithm.export:
        with pytest.raises(UserError, match="ONNX is for"):
            export_policy(tmp_path / "policy", file)
        return
    export_policy(tmp_path / "policy", file)
    buildings, names = env.context.buildings, env.context.observation_names
    example = runpy.run_path(str(HERE.parents[1] / "examples/control_with_onnx.py"))
    rows = [each.name for each in buildings] or [""] * env.context.batch_size
    controller = example["Controller"](str(file), rows)
    controller.random.seed(context_for_policy(env.context, 0).seed % 2**32)  # For Dreamer's draws.
    for row, building in enumerate(buildings):
        facts = {"capacity": building.battery_capacity, "power": building.battery_power}
        facts["action_energy"] = building.action_energy
        if asked := controller.facts["inputs"].get("batteries"):
            controller.batteries[row] = [facts[column["name"]] for column in asked]
        if asked := controller.facts["inputs"].get("equipment"):
            controller.equipment[row] = [getattr(building, column["name"]) for column in asked]
    columns = [*map(names.index, controller.facts["observation_names"])] or slice(None)
    rewards, space = np.zeros(len(rows)), env.context.action_space
    compared = slice(None)
    if buildings and "batteries" not in controller.shapes:  # It can't know who has none.
        compared = [each.battery_capacity > 0 for each in buildings]
    for each in transitions(env, policy):
        actions = controller.act(each.observations[:, columns], rewards)
        actions = actions.ravel() if learner.toy.discrete else actions.clip(space.low, space.high)
        np.testing.assert_allclose(actions[compared], each.actions[compared], atol=1e-3)
        rewards = each.step.rewards
    if buildings:
        assert_bad_inputs_are_caught(controller, each.observations[:, columns], rewards)


def assert_bad_inputs_are_caught(controller, observations, rewards):
    stated = controller.facts["inputs"]["observations"]
    assert len(stated) == observations.shape[1] and all(column["unit"] for column in stated)
    (charge,) = (
        i for i, c in enumerate(stated) if c["name"] in ("charge", "electrical_storage_soc")
    )
    assert (stated[charge]["low"], stated[charge]["high"]) == (0, 1)
    for column in range(len(stated)):
        broken = observations.copy()
        broken[0, column] = np.inf if column % 2 else np.nan
        actions = controller.act(broken, rewards)
        assert (
            not actions[0].any()
            and np.isfinite(actions).all()
            and np.isfinite(controller.state).all()
        )
    assert np.isfinite(controller.act(observations, rewards)).all()
    observations[0, charge] = 55
    with pytest.raises(Exception, match=f"{stated[charge]['name']} must be from 0 to 1"):
        controller.act(observations, rewards)


def test_its_tensors_stay_on_their_device(learner, tmp_path):
    """Through training, a checkpoint, resuming, saving, loading and acting, with few stalls.

    It also uses no operation that lacks a deterministic kernel there.
    """
    on_cpu, by_update = learner.uninterrupted(), []

    def count_stalls(trainer):
        update = getattr(trainer, learner.toy.update)

        def counted(*arguments):
            before, metrics = len(stalls), update(*arguments)
            by_update.append(stalls[before:])
            return metrics

        setattr(trainer, learner.toy.update, counted)

    with pretend_cuda() as stalls, deterministic_kernels("cuda"):
        options = {
            "stop_at_log": len(on_cpu.logs) - 1,
            "watch": learner.toy.update and count_stalls,
        }
        with pytest.raises(KeyboardInterrupt):
            learner.train(device="cuda", folder=tmp_path, **options)
        if learner.toy.update:  # The first may set scales.
            assert len(worst := max(by_update[1:], key=len)) <= MOST_STALLS, worst
        run = learner.train(device="cuda", folder=tmp_path)
        run.policy.conditions = {}
        run.policy.save(tmp_path / "policy")
        loaded = rlyard.load_policy(tmp_path / "policy", "cuda")
        np.testing.assert_array_equal(learner.actions(loaded), run.actions)
        modules = [each for each in vars(loaded).values() if isinstance(each, torch.nn.Module)]
        assert all(weight.is_cuda for each in modules for weight in each.state_dict().values())
    assert (run.devices or {"cuda"}) == {"cuda"}
    moved = rlyard.load_policy(tmp_path / "policy", "cpu")
    np.testing.assert_allclose(learner.actions(moved), run.actions, atol=1e-4)


def test_a_device_fault_in_an_algorithm_would_be_found(district, tmp_path, monkeypatch):
    def scale_on_the_cpu(self, values):
        return (values - torch.zeros(self.mean.shape)) / self.deviation

    monkeypatch.setattr("rlyard.learning.networks.Standardiser.forward", scale_on_the_cpu)
    with pretend_cuda(), pytest.raises(DeviceFault, match="both cuda and the CPU"):
        Learner("dt", district, lambda: tmp_path).train(device="cuda")


@pytest.mark.parametrize("name", sorted(algorithms().keys() - trainable().keys()))
def test_an_untrained_rule_repeats_from_a_seed(district, name, tmp_path):
    task = task_with(algorithms()[name].needs, district, tmp_path)
    first, again = (play(task.make_env("validation"), make_policy(name), 1) for _ in range(2))
    np.testing.assert_array_equal(first.actions, again.actions)
