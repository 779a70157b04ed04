"""The red that learns against the chosen defender: its view, its training and its report."""

import numpy as np
import pytest
from in_process import run_stages
from jinja2 import Environment, PackageLoader, StrictUndefined

from rlyard.agents.loading import make_policy
from rlyard.agents.marl.red.config import RedConfig
from rlyard.agents.marl.red.player import RedPlayer
from rlyard.agents.marl.red.training import costs_by_length, train_red
from rlyard.agents.marl.sampling import FORBIDDEN
from rlyard.evaluation.cross_tables import interval
from rlyard.evaluation.learned_red import read_learned_red
from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.workspace import create_workspace
from rlyard.tasks.cage2.attack import Cage2Attack
from rlyard.tasks.cage2.config import Cage2Config
from rlyard.tasks.cage2.env import Duel
from rlyard.tasks.cage2.state import MEANDER
from rlyard.tasks.cage2.task import Cage2Task
from rlyard.tasks.rollout import play


def attack_on(defender):
    return Cage2Attack(Cage2Task(Cage2Config()), make_policy(defender))


class Planned:
    """A red that makes these moves in every game and then sleeps, and notes what it is shown."""

    def __init__(self, *moves):
        self.moves, self.seen, self.allowed = iter(moves), [], []

    def __call__(self, observations, masks):
        self.seen.append(observations)
        self.allowed.append({Cage2Attack.moves[move] for move in np.flatnonzero(masks[0])})
        return np.full(len(masks), Cage2Attack.moves.index(next(self.moves, "sleep")))


def test_red_is_not_told_of_a_restore_until_a_move_fails():
    moves = "sweep User", "scan User1", "exploit User1", "sleep", "sleep", "escalate User1"
    left_in, thrown_out = Planned(*moves), Planned(*moves)
    attack_on("sleep").play(left_in, "train", 0, 1)
    assert attack_on("restore_rule").play(thrown_out, "train", 0, 1).costs[3] == 1  # The Restore.
    np.testing.assert_equal(left_in.seen[:6], thrown_out.seen[:6])
    assert left_in.allowed[:6] == thrown_out.allowed[:6]
    assert (left_in.seen[6] != thrown_out.seen[6]).any()


def test_red_sees_no_decoy_that_it_has_not_scanned():
    reds = [Planned("sweep User", *["sleep"] * 60, "scan User2") for _ in range(2)]
    for red, defender in zip(reds, ("sleep", "random"), strict=True):
        attack_on(defender).play(red, "train", 0, 20)
    np.testing.assert_equal(reds[0].seen[:62], reds[1].seen[:62])
    assert (reds[0].seen[62] != reds[1].seen[62]).any()


def test_red_may_name_only_what_it_has_learned():
    red = Planned("sweep User", "scan User1", "exploit User1", "escalate User1")
    attack_on("sleep").play(red, "train", 0, 1)
    assert red.allowed[0] == {"sleep", "sweep User", "scan User0", "escalate User0"}
    news = [after - before for before, after in zip(red.allowed, red.allowed[1:5], strict=False)]
    assert news[1:] == [{"exploit User1"}, {"escalate User1"}, {"scan Enterprise1"}]


def test_the_masks_leave_red_every_move_with_which_b_line_stops_the_service():
    attack = attack_on("sleep")
    scripted = attack.play("b_line", "test", 0, 1)
    red = Planned(*(names := [attack.moves[move] for move in scripted.moves[:, 0]]))
    assert (attack.play(red, "test", 0, 1).costs == scripted.costs).all()
    assert all(name in allowed for name, allowed in zip(names, red.allowed, strict=True))
    assert scripted.costs[-1] > 10


def test_a_game_s_first_steps_cost_what_the_shorter_game_does():
    attack = attack_on("restore_rule")
    costs = costs_by_length(attack, attack.play("meander", "test", 3, 8))
    for column, length in zip(costs.T, attack.lengths, strict=True):
        env = Duel(Cage2Config(), "test", 8, MEANDER, length)
        assert play(env, attack.defender, 3).returns == pytest.approx(-column)


def test_moves_are_drawn_by_their_probabilities_and_never_against_the_mask():
    logits = np.tile(np.float32([FORBIDDEN, np.log(3), FORBIDDEN, 0, FORBIDDEN]), (20_000, 1))
    shares = np.bincount(RedPlayer({}, np.random.default_rng(0)).draw(logits)) / len(logits)
    assert shares == pytest.approx([0, 0.75, 0, 0.25], abs=0.01) and not shares[::2].any()


@pytest.mark.parametrize(
    ("learned", "words"),
    [(-30, "3.0 times as much"), (-10, "be told apart"), (-2, "has learned too little")],
)
def test_the_report_claims_more_harm_only_beyond_chance(learned, words):
    noise = np.array([-1.0, 1.0] * 10)
    rows = [
        {"title": "<Red>", "means": [mean], "total": interval(mean + noise)}
        for mean in (learned, -10)
    ]
    red = {"reds": rows, "learned": rows[0], "hardest": rows[1], "lengths": [100], "moves": []}
    red |= {"extra_cost": interval(-10 - learned + noise), "env_steps": 1, "chosen_round": 1}
    red |= {"defender": {"agent": "ppo", "seed": None}, "referee": None}
    loader = PackageLoader("rlyard.evaluation.report")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.filters |= {"title_of": str}
    text = environment.get_template("learned_red.html").module.section(red)
    assert "against ppo\n" in text and "\N{MINUS SIGN}10.0" in text
    assert words in text and "<Red>" not in text and "confirmed" not in text


def test_the_stage_attacks_the_chosen_defender_and_the_report_shows_it(tmp_path):
    create_workspace(tmp_path)
    values = {"tasks": ["cage2"], "train_marl.tasks": [], "evaluate.film": False}
    values |= {f"train_{name}.enabled": False for name in ("dt", "world_model", "mbmpo")}
    values["cage2.episodes"] = {"train": 2, "validation": 4, "test": 2}
    values["train_red"] = {"rounds": 12, "games": 32, "validate_every": 3, "test_games": 20}
    values["train_red"] |= {"validation_games": 32, "learning_rate": 0.01}
    ParamsEdit(tmp_path, values).write()
    log = run_stages(tmp_path)["train_red@cage2"]
    red = read_learned_red(tmp_path / "results/cage2/red")
    (_, first), *_ = scores = red["validations"]
    assert red["defender"] == {"agent": "restore_rule", "seed": None}
    assert dict(scores)[red["chosen_round"]] == max(dict(scores).values()) > 1.2 * first
    means = [row["total"]["mean"] for row in (red["hardest"], red["learned"])]
    assert red["extra_cost"]["mean"] == pytest.approx(means[0] - means[1])
    assert log.metrics["learned/test"] == means[1] == pytest.approx(sum(red["learned"]["means"]))
    page = (tmp_path / "reports/report.html").read_text()
    assert 'id="learned-red"' in page and "CybORG confirmed 10 games of the learned red" in page


@pytest.mark.system
def test_a_killed_red_ends_as_an_unbroken_one(tmp_path):
    def stop(env_steps, metrics):
        if env_steps == 3 * 8 * 100:
            raise KeyboardInterrupt

    attack = attack_on("restore_rule")
    config = RedConfig(rounds=4, games=8, validate_every=2, validation_games=8)
    logs = {}, {}
    unbroken = train_red(attack, config, tmp_path / "unbroken", log=logs[0].__setitem__)
    with pytest.raises(KeyboardInterrupt):
        train_red(attack, config, tmp_path / "killed", log=stop)
    resumed = train_red(attack, config, tmp_path / "killed", log=logs[1].__setitem__)
    np.testing.assert_equal(resumed, unbroken)
    assert list(logs[1].items()) == list(logs[0].items())[2:]
