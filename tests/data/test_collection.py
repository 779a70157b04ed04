import json
from functools import partial

import minari
import numpy as np
import pytest
from toys import Count

from rlyard.agents.rules.noise import Perturbed
from rlyard.agents.rules.simple import GreedyRule, NoControl, RandomActions
from rlyard.data.collection import Behaviour, collect
from rlyard.data.storage import load_dataset, save_dataset
from rlyard.system.errors import UserError
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.gymnasium.env import GymBatch
from rlyard.tasks.rollout import play


def record(folder, env, behaviours, length, **options):
    summaries = collect(env, behaviours, folder / "data", folder / "progress", length, **options)
    return summaries, load_dataset(folder / "data")


def assert_same_episodes(one, other):
    for a, b in zip(one.episodes, other.episodes, strict=True):
        for field, value in vars(a).items():
            np.testing.assert_array_equal(value, getattr(b, field))


def test_sequences_keep_the_partial_end_and_never_cross_a_reset(tmp_path):
    behaviours = {"random": Behaviour(RandomActions(), episodes=3)}
    _, data = record(tmp_path, GymBatch(Count, 2), behaviours, length=3)
    seen = {}
    for episode in data.episodes:
        (seed,), times = set(episode.observations[:, 0]), episode.observations[:, 1]
        assert episode.rewards.tolist() == times[1:].tolist() == (times[:-1] + 1).tolist()
        assert episode.terminated == (times[-1] == 3 + seed % 5)
        assert len(episode) == 3 or episode.terminated
        assert (episode.terminals | episode.truncations).tolist().index(True) == len(episode) - 1
        seen.setdefault(seed, []).extend(times[1:])
    assert len(seen) == 6
    assert all(times == list(range(1, int(4 + seed % 5))) for seed, times in seen.items())
    actions = np.concatenate([episode.actions for episode in data.episodes])
    assert actions.min() >= -1 and 1 < actions.max() <= 3  # The environment's own scale.


def test_a_district_s_data_set_opens_in_minari_and_reports_each_policy(tmp_path, schema):
    env = DistrictEnv(schema)
    mix = {"idle": Behaviour(NoControl(), 1), "greedy": Behaviour(GreedyRule(), 2)}
    summaries, data = record(tmp_path, env, mix, length=40, conditions={"rules": "r"})
    assert [len(episode) for episode in data.episodes] == ([40] * 6 + [15] * 3) * 3
    assert [episode.source for episode in data.episodes] == ["idle"] * 9 + ["greedy"] * 18
    assert (data.conditions, data.periods["hour"]) == ({"rules": "r"}, 24)
    (expected,) = play(env, GreedyRule()).results
    assert {term: summaries["greedy"][term] for term in expected} == pytest.approx(expected)
    assert summaries["idle"]["score"] == 1
    assert summaries["greedy"]["agent_seconds"] > 0
    theirs = minari.MinariDataset(tmp_path / "data" / "data")
    assert theirs.total_steps == data.steps == 3 * 3 * 95
    np.testing.assert_array_equal(theirs[10].actions, data.episodes[10].actions)


def test_the_real_engine_records_the_same_data(tmp_path, schema):
    mix = {"random": Behaviour(RandomActions(), 1)}
    _, fast = record(tmp_path / "fast", DistrictEnv(schema), mix, length=50)
    with DistrictEnv(schema, engine="citylearn") as env:
        _, real = record(tmp_path / "real", env, mix, length=50)
    for ours, theirs in zip(fast.episodes, real.episodes, strict=True):
        np.testing.assert_allclose(ours.observations, theirs.observations, atol=1e-6)
        np.testing.assert_allclose(ours.rewards, theirs.rewards, atol=1e-6)


class Interrupted(GreedyRule):
    def __init__(self, after=np.inf):
        self.after, self.calls = after, 0

    def act(self, observations, rewards):
        self.calls += 1
        if self.calls > self.after:
            raise KeyboardInterrupt
        return super().act(observations, rewards)


def test_ctrl_c_keeps_finished_sequences_and_the_rerun_gives_the_same_data(tmp_path, schema):
    def run(folder, policy):
        mix = {"noisy": Behaviour(Perturbed(policy, noise=0.1), episodes=2)}
        return record(tmp_path / folder, DistrictEnv(schema), mix, length=20)[1]

    with pytest.raises(KeyboardInterrupt):
        run("broken", Interrupted(after=95 + 50))
    assert len(list(tmp_path.glob("broken/progress/*/block-*"))) == 5 + 2
    again = Interrupted()
    assert_same_episodes(run("broken", again), run("whole", Interrupted()))
    assert again.calls == 95  # The finished episode was not played again.


def test_a_data_set_without_spaces_is_refused_before_minari_builds_its_environment(tmp_path):
    _, data = record(tmp_path, GymBatch(Count), {"idle": Behaviour(NoControl(), 1)}, length=9)
    save_dataset(data, tmp_path / "copy")
    assert_same_episodes(load_dataset(tmp_path / "copy"), data)
    file = tmp_path / "copy/data/metadata.json"
    metadata = json.loads(file.read_text())
    del metadata["action_space"]
    file.write_text(json.dumps(metadata))
    with pytest.raises(UserError, match="stores no spaces"):
        load_dataset(tmp_path / "copy")


def test_episodes_side_by_side_are_those_of_one_at_a_time_with_their_own_noise(tmp_path, schema):
    env, copies = (
        DistrictEnv(schema),
        partial(DistrictEnv, schema, "challenge-2022", "fast", "score"),
    )
    apart, data = record(tmp_path / "a", env, {"x": Behaviour(GreedyRule(), 3)}, length=96)
    mix = {"x": Behaviour(GreedyRule(), 3, copies)}
    together, same = record(tmp_path / "b", env, mix, length=96)
    assert_same_episodes(data, same)
    assert together["x"] | {"agent_seconds": 0} == apart["x"] | {"agent_seconds": 0}

    scores, mix = [], {"x": Behaviour(Perturbed(GreedyRule(), 0.1), 200, copies)}
    record(tmp_path / "c", env, mix, 96, on_episode=lambda _, own: scores.append(own["score"]))
    assert len(set(scores)) == len(scores) == 200
