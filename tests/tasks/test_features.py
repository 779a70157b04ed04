"""The features of the past and of the district: values, recorded data, policies and exports."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from made_up import edit_json, write_district, write_splits
from made_up_sites import task_of, write_home

import rlyard
from rlyard.agents.rules.noise import Perturbed
from rlyard.agents.rules.simple import GreedyRule, RandomActions
from rlyard.agents.training import LearnerRun, train_learner
from rlyard.data.collection import Behaviour, collect, record
from rlyard.data.features import with_features
from rlyard.data.storage import load_dataset
from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.params.task_learners import learner_named
from rlyard.system.errors import UserError
from rlyard.tasks.district.config import DistrictConfig
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.preparing import prepare
from rlyard.tasks.district.task import FEATURES
from rlyard.tasks.features import compiled
from rlyard.tasks.features.definition import OF_LOAD, SHARED, Features
from rlyard.tasks.features.formulas import Memory, advance
from rlyard.tasks.features.streams import FeatureEnv, FeatureStream
from rlyard.tasks.loading import load_task
from rlyard.tasks.rollout import Replay, mean_score

ROOT = Path(__file__).parents[2]
NAMES = ("hour", "load", "pv", "net", "charge")


def computed(load, pv, steps_a_day=24, hours=None):
    """(time, building) series, to each feature's by name."""
    roles = dict(zip(NAMES, NAMES, strict=True))
    features = Features(names=OF_LOAD + SHARED, steps_a_day=steps_a_day, **roles)
    if hours is None:
        hours = np.arange(len(load)) * 24 / steps_a_day % 24
    table = np.stack([hours[:, None] + 0 * load, load, pv, load - pv + 1, load / 10], -1)
    stream = FeatureStream(features, NAMES, (1, load.shape[1]))
    rows = np.array([stream.add_to(row) for row in table])
    return dict(zip(features.names, np.moveaxis(rows[..., len(NAMES) :], -1, 0), strict=True))


@pytest.mark.parametrize("an_hour", [1, 4])
def test_values_against_plain_sums_of_the_past(an_hour):
    day, rng = 24 * an_hour, np.random.default_rng(0)
    load, pv = rng.uniform(0, 3, (2, 9 * day, 3))
    net, found = load - pv, computed(load, pv, day)
    t = 4 * day + 5  # Within the first days, a usual value is a plain mean.

    def usual(values, ahead):
        return values[t + ahead - day :: -day].mean(0)

    span = np.mean([usual(net, k) for k in range(an_hour + 1, 6 * an_hour + 1)], 0)
    for name, expected in {
        "usual_net_next": usual(net, 1),
        "usual_pv_next": usual(pv, 1),
        "usual_net_2_to_6": span,
        "district_usual_net_2_to_6": span.mean(),
        "net_a_day_ago": net[t + 1 - day],
        "surprise": net[t] - usual(net, 0),
        "district_idle_net": net[t].mean(),
        "district_net": net[t].mean() + 1,
        "district_charge": load[t].mean() / 10,
    }.items():
        np.testing.assert_allclose(found[name][t], expected, atol=1e-5, err_msg=name)
    np.testing.assert_allclose(found["net_a_week_ago"][8 * day], net[day + 1], atol=1e-6)
    highest = np.maximum.accumulate(net.mean(1))[t]
    assert 0.7 * highest < found["district_peak"][t, 0] <= highest + 1e-6


def test_a_missed_reading_leaves_the_times_of_day_in_place():
    hours = np.delete(np.arange(72) % 24, [30, 31])
    found = computed(hours[:, None] + 0.0, np.zeros((70, 1)), hours=hours)
    assert found["usual_net_next"][-10:-1, 0] == pytest.approx(hours[-9:])


def test_own_features_do_not_depend_on_other_buildings():
    load, pv = np.random.default_rng(0).uniform(0, 3, (2, 50, 2))
    one, other = computed(load, pv), computed(load * [1, 3], pv)
    assert {n for n in one if not np.array_equal(one[n][:, 0], other[n][:, 0])} == set(SHARED)


@pytest.mark.parametrize("on_site", [False, True])
def test_recorded_pieces_get_the_features_that_playing_gives(tmp_path, on_site):
    if on_site:
        task = task_of(write_home(tmp_path / "home.csv", minutes=30))
        features, make = task.features, lambda copies=1: task.make_env("train", copies)
    else:
        schema = write_district(tmp_path / "district")
        features, make = FEATURES, lambda copies=1: DistrictEnv(schema, copies=copies)
    mix = {"together": Behaviour(RandomActions(), 2, make), "apart": Behaviour(RandomActions(), 2)}
    collect(make(), mix, tmp_path / "data", tmp_path / "work", 25, 0, {})
    buildings = make().context.batch_size
    data = with_features(load_dataset(tmp_path / "data"), features, buildings)
    pieces = [each for each in data.episodes if each.source == "together"]
    for start in range(2):
        streams = [pieces[start * buildings + b :: 2 * buildings] for b in range(buildings)]
        actions = np.stack([np.concatenate([e.actions for e in own]) for own in streams], 1)
        played = record(FeatureEnv(make(), features), Replay(actions))
        for own, whole in zip(streams, played, strict=True):
            joined = np.concatenate([each.observations[:-1] for each in own])
            np.testing.assert_allclose(joined, whole.observations[:-1], atol=1e-4)


class Quiet:
    progress = None

    def __getattr__(self, name):
        return lambda *_, **__: lambda *_: None


@pytest.fixture
def run(tmp_path):
    prepare(DistrictConfig(**write_splits(tmp_path)), tmp_path / "prepared")
    with closing(load_task(tmp_path / "prepared").make_env("train")) as env:
        mix = {"greedy": Behaviour(Perturbed(GreedyRule(), 0.05), 1)}
        collect(env, mix, tmp_path / "offline", tmp_path / "work", 48, 0, {})
    folders = [tmp_path / name for name in ("prepared", "offline", "work", "policy", "results")]
    folders[-1].mkdir()
    listed = ["hour", "surprise", "district_net"]
    return LearnerRun("bc", {"updates": 3, "observations": listed}, 0, "cpu", *folders)


def features_of(run):
    train_learner(run, Quiet())
    policy = rlyard.load_policy(run.policy)
    assert 0.3 < mean_score(load_task(run.prepared).make_env("test"), policy) < 9
    return tuple(policy.conditions.get("features", {}).get("names", ()))


@pytest.mark.parametrize(
    ("choice", "expected"),
    [(None, ("surprise", "district_net")), ("own", ("surprise",)), ("none", ())],
)
def test_a_learner_gets_what_it_names_and_its_policy_plays_on_the_plain_task(run, choice, expected):
    assert features_of(replace(run, task_features=choice)) == expected


def test_a_district_that_lacks_an_observation_has_no_features(run):
    def hide_the_net(schema):
        schema["observations"]["net_electricity_consumption"]["active"] = False

    edit_json(run.prepared / "test/schema.json", hide_the_net)
    assert load_task(run.prepared).features is None


OF_LOAD_LEARNER = """
import numpy as np
from rlyard.agents.own import Learner

class Counting(Learner):
    def train(self, job):
        widths = job.data.episodes[0].observations.shape[1], job.make_env().reset().shape[1]
        return {"widths": np.array(widths)}

    def load(self, weights):
        self.widths = set(weights["widths"])

    def reset(self, context):
        assert self.widths == {len(context.observation_names)}

    def act(self, observations, rewards):
        assert self.widths == {observations.shape[1]}
        return np.zeros((len(observations), 1))
"""


@pytest.mark.parametrize(("choice", "expected"), [(None, ()), ("all", OF_LOAD + SHARED)])
def test_the_user_s_own_learner_gets_them_when_it_asks(
    run, tmp_path, monkeypatch, choice, expected
):
    (tmp_path / f"counting_{choice}.py").write_text(OF_LOAD_LEARNER)
    monkeypatch.chdir(tmp_path)
    own = replace(run, algorithm=f"counting_{choice}:Counting", settings={}, task_features=choice)
    assert features_of(own) == expected


def test_the_setting_is_read_from_a_block_and_refused_where_it_would_do_nothing():
    params = ParamsEdit(ROOT, {"train_marl.district.task_features": "own"}).params
    assert learner_named(params, "district", "mappo").task_features == "own"
    with pytest.raises(UserError, match="apg has its own inputs"):
        _ = ParamsEdit(ROOT, {"train_apg.task_features": "all"}).params


@pytest.mark.parametrize("steps_a_day", [24, 96])
def test_the_compiled_features_are_the_formulas(steps_a_day):
    reads = dict(zip(compiled.READS, compiled.READS, strict=True))
    features = Features(names=compiled.NAMES[::-1], steps_a_day=steps_a_day, **reads)
    stream, rng = FeatureStream(features, compiled.READS, (2, 3)), np.random.default_rng(0)
    memory = Memory(*(np.zeros((2, 3, width), np.float32) for width in Memory.widths(features)))
    for step in range(5, 9 * steps_a_day):
        table = rng.uniform(0, 3, (2, 3, len(reads))).astype(np.float32)
        table[..., 0] = step % steps_a_day * 24 / steps_a_day + 1
        seen = dict(zip(reads, np.split(table, len(reads), -1), strict=True))
        expected, memory = advance(np, features, memory, seen)
        np.testing.assert_allclose(stream.add_to(table)[..., len(reads) :], expected, atol=1e-4)
