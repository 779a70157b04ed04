"""Logs whose rows are shuffled or interleaved, or hold a vector environment's resets."""

import itertools
import json

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from walks import assert_gives, columns, joined, read, walks, write_table

from rlyard.data.storage import save_dataset
from rlyard.system.errors import UserError


def shuffled(steps, seed=0):
    return [steps[row] for row in np.random.default_rng(seed).permutation(len(steps))]


def with_next_step_resets(episodes):
    steps = list(episodes[0])
    for earlier, later in itertools.pairwise(episodes):
        reset = {"obs": earlier[-1]["next_obs"], "next_obs": later[0]["obs"], "reward": 0.0}
        steps += [later[0] | reset | {"terminated": False, "truncated": False}, *later]
    return steps


def with_same_step_resets(episodes):
    starts = [each[0]["obs"] for each in (*episodes[1:], episodes[0])]
    starts[-1] = starts[-1] + 0.25
    pairs = zip(episodes, starts, strict=True)
    return joined([*own[:-1], own[-1] | {"next_obs": start}] for own, start in pairs)


@given(lengths=st.lists(st.integers(1, 12), min_size=2, max_size=6), seed=st.integers(0, 999))
def test_rows_in_no_order_are_rejoined(tmp_path, lengths, seed):
    episodes = walks(lengths, seed)
    np.savez(tmp_path / "log.npz", **columns(shuffled(joined(episodes), seed)))
    assert_gives(read(tmp_path / "log.npz"), episodes)


@pytest.mark.parametrize("labels", [(), ("episode",), ("step",), ("episode", "step")])
def test_rows_in_no_order_may_have_labels(tmp_path, labels):
    episodes = walks()
    steps = [
        step | {label: {"episode": number, "step": t}[label] for label in labels}
        for number, own in enumerate(episodes)
        for t, step in enumerate(own)
    ]
    assert_gives(read(write_table(tmp_path / "log.csv", shuffled(steps))), episodes)


def transitions_of(data):
    return sorted(
        (*each.observations[t], *each.actions[t].ravel(), *each.observations[t + 1])
        for each in data.whole_transitions().episodes
        for t in range(len(each))
    )


def true_transitions(steps):
    return sorted((*s["obs"], *np.ravel(s["action"]), *s["next_obs"]) for s in steps)


@pytest.mark.parametrize("kept", [10, 50, 90])
def test_a_sample_of_rows_gives_true_steps_that_are_marked_as_fragments(tmp_path, kept):
    steps = shuffled(joined(walks()))[:kept]
    data = read(write_table(tmp_path / "log.csv", steps))
    save_dataset(data, tmp_path / "stored")
    data = read(tmp_path / "stored")
    assert transitions_of(data) == true_transitions(steps)
    assert sum(each.terminated for each in data.episodes) == sum(s["terminated"] for s in steps)
    assert all(each.is_fragment for each in data.episodes)


def test_observations_that_recur_join_nothing(tmp_path):
    rounded = [s | {k: s[k] // 8 for k in ("obs", "next_obs")} for s in joined(walks())]
    data = read(write_table(tmp_path / "log.csv", shuffled(rounded)))
    assert transitions_of(data) == true_transitions(rounded)
    with pytest.raises(UserError, match=r"rows of log\.csv are in no order.*episode and step"):
        data.check_whole_episodes("A learner", "leave it out")


@pytest.mark.parametrize("sparse", [False, True], ids=["dense", "sparse"])
@pytest.mark.parametrize("without", [(), ("next_obs",)], ids=["next", "no next"])
def test_the_step_that_is_spent_on_a_reset_is_taken_out(tmp_path, sparse, without):
    episodes = walks((20, 12, 15, 20, 11, 20, 14, 18, 20), sparse=sparse)
    data = read(write_table(tmp_path / "log.csv", with_next_step_resets(episodes), *without))
    assert_gives(data, episodes, has_last=None)
    assert [each.has_last_observation for each in data.episodes] == [True] * 8 + [not without]


@pytest.mark.parametrize("reset_has_new_id", [False, True])
def test_resets_are_found_among_shuffled_rows_and_under_either_episode_s_id(
    tmp_path, reset_has_new_id
):
    steps = with_next_step_resets(episodes := walks())
    steps = [s | {"episode": (row + reset_has_new_id) // 21} for row, s in enumerate(steps)]
    assert_gives(read(write_table(tmp_path / "log.csv", steps)), episodes)
    assert_gives(read(write_table(tmp_path / "log.csv", shuffled(steps), "episode")), episodes)


@pytest.mark.parametrize("sparse", [False, True], ids=["dense", "sparse"])
def test_a_reset_s_observation_is_not_taken_for_the_last_one(tmp_path, sparse):
    episodes = walks(sparse=sparse)
    data = read(write_table(tmp_path / "log.csv", with_same_step_resets(episodes)))
    assert_gives(data, episodes, has_last=False)


@given(seed=st.integers(0, 999), has_next=st.booleans())
def test_first_steps_without_a_reward_are_not_taken_for_resets(tmp_path, seed, has_next):
    episodes = walks([6] * (2 + seed % 9), seed, sparse=True)
    np.savez(tmp_path / "log.npz", **columns(joined(episodes), *["next_obs"] * (not has_next)))
    assert_gives(read(tmp_path / "log.npz"), episodes, has_next)


def test_days_of_one_long_recording_keep_every_transition(tmp_path):
    steps = [s | {"episode": t // 10} for t, s in enumerate(walks([50])[0])]
    data = read(write_table(tmp_path / "log.csv", steps))
    assert len(data.episodes) == 5 and transitions_of(data) == true_transitions(steps)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("name", ["CartPole-v1", "FrozenLake-v1"])
@pytest.mark.parametrize("has_ids", [False, True], ids=["no ids", "ids"])
def test_a_real_vector_environment_s_rows(tmp_path, name, mode, has_ids):
    envs = gymnasium.make_vec(name, 3, "sync", vector_kwargs={"autoreset_mode": mode})
    envs.action_space.seed(0)
    (seen, _), was_done, steps, real = envs.reset(seed=0), np.zeros(3, bool), [], []
    for _ in range(150):
        after, rewards, ends, cuts, _ = envs.step(actions := envs.action_space.sample())
        for n in range(3):
            steps.append(
                {"obs": np.ravel(seen[n]), "action": actions[n], "reward": rewards[n], "env": n}
                | {"next_obs": np.ravel(after[n]), "terminated": ends[n], "truncated": cuts[n]}
            )
            real += [] if mode == "NextStep" and was_done[n] else steps[-1:]
        seen, was_done = after, ends | cuts
    data = read(write_table(tmp_path / "log.csv", steps, *["env"] * (not has_ids)))
    known = [s for s in real if mode == "NextStep" or not s["terminated"]]
    assert transitions_of(data) == true_transitions(known) and data.steps == len(real)
    assert sum(e.terminated for e in data.episodes) == sum(s["terminated"] for s in real) > 9
    assert not any(each.is_fragment for each in data.episodes)
    if has_ids:  # Without next observations, the same steps are found.
        data = read(write_table(tmp_path / "log.csv", steps, "next_obs"))
        assert data.steps == len(real) and set(transitions_of(data)) <= set(true_transitions(known))


def test_rllib_s_batches_may_be_shuffled_or_lack_next_observations(tmp_path):
    episodes, path = walks(), tmp_path / "log.json"
    steps = [s | {"eps_id": number} for number, own in enumerate(episodes) for s in own]
    names = {"obs": "obs", "actions": "action", "rewards": "reward", "eps_id": "eps_id"}
    names |= {"terminateds": "terminated", "truncateds": "truncated"}
    for rows, more in ((shuffled(steps), {"new_obs": "next_obs"}), (steps, {})):
        batches = (columns(rows[start : start + 30]) for start in range(0, len(rows), 30))
        lines = ({k: each[ours].tolist() for k, ours in (names | more).items()} for each in batches)
        path.write_text("\n".join(map(json.dumps, lines)))
        assert_gives(read(path), episodes, has_last=bool(more))
