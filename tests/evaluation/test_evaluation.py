import pytest
from made_up import write_splits

from rlyard.agents.rules.simple import GreedyRule, RandomActions
from rlyard.evaluation.leaderboard import print_tables, rank
from rlyard.evaluation.scoring import Entrant, score_entrants
from rlyard.tasks.district.config import DistrictConfig
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.physics import Batteries
from rlyard.tasks.district.preparing import prepare
from rlyard.tasks.district.referee import Disagreement
from rlyard.tasks.district.scoring import play_as_trained
from rlyard.tasks.district.task import DistrictTask
from rlyard.tasks.rollout import play


@pytest.fixture
def task(tmp_path):
    prepare(DistrictConfig(**write_splits(tmp_path)), tmp_path / "task")
    return DistrictTask.load(tmp_path / "task")


def test_only_a_learner_s_test_actions_go_to_the_referee(task):
    entrants = [
        Entrant("rule", lambda split: GreedyRule()),
        Entrant("learner", lambda split: RandomActions(), seed=0, refereed=True),
    ]
    records = list(score_entrants(task, entrants))
    (confirmed,) = [record for record in records if record["citylearn_score"]]
    assert (len(records), confirmed["agent"], confirmed["split"]) == (6, "learner", "test")
    assert confirmed["citylearn_score"] == pytest.approx(confirmed["score"], abs=1e-9)


def test_the_referee_catches_a_slightly_wrong_engine(task, monkeypatch):
    step = Batteries.step
    monkeypatch.setattr(Batteries, "step", lambda *arguments: step(*arguments) * 0.9999)
    with pytest.raises(Disagreement, match=r"CityLearn 1\.3\.6 scores learner"):
        list(score_entrants(task, [Entrant("learner", lambda _: RandomActions(), 0, True)]))


def test_a_policy_gets_the_reward_that_it_was_trained_on(schema, caplog):
    policy = GreedyRule()
    policy.conditions = {"rules": "citylearn-3", "reward": {"name": "citylearn"}}
    expected = play(DistrictEnv(schema, reward="citylearn"), policy).returns
    env = DistrictEnv(schema)
    assert play_as_trained(env, policy).returns.tolist() == expected.tolist()
    assert env.reward.name == "score"
    assert "made for citylearn-3 rules" in caplog.text


def test_seeds_are_averaged_and_the_test_split_decides_nothing(capsys):
    scores = {("[a]", None): (0.8, 0.99), ("dt", 0): (0.7, 0.5), ("dt", 1): (1.0, 0.6)}
    scores["oracle", None] = (0.6, 0.6)
    records = [
        {"agent": agent, "seed": seed, "split": split, "citylearn_score": None, "rules": "r"}
        | dict.fromkeys(("score", "price", "emission", "grid"), score)
        for (agent, seed), pair in scores.items()
        for split, score in zip(("validation", "test"), pair, strict=True)
    ]

    def cost(agent, seed):
        return None if seed is None else {"env_steps": 10, "train_seconds": 2 + seed}

    rows = rank("district", records, cost)
    assert [(row["agent"], row["legal"]) for row in rows[::2]] == [
        *(("oracle", False), ("[a]", True), ("dt", True))
    ]
    wanted = {"score": 0.85, "seeds": [0, 1], "env_steps": 10, "train_seconds": 2.5}
    assert {key: rows[4][key] for key in wanted} == wanted
    print_tables(rows)
    table = capsys.readouterr().out
    assert "[a]" in table and "oracle *" in table and "not a legal controller" in table
