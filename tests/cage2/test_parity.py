"""The engine against the referee, step for step."""

from contextlib import closing

import numpy as np
import pytest

from rlyard.tasks.cage2 import engine
from rlyard.tasks.cage2.action_set import FEWER_MOVES
from rlyard.tasks.cage2.engine import Engine
from rlyard.tasks.cage2.referee.simulator import Checked, Disagreement, Referee
from rlyard.tasks.cage2.scenario import BLUE_MOVES, RED_MOVES
from rlyard.tasks.cage2.state import B_LINE, MEANDER, MOVE, OUTSIDER, TARGET

ALL = np.arange(len(BLUE_MOVES))
USEFUL = np.array([BLUE_MOVES.index(move) for move in FEWER_MOVES])


@pytest.fixture(scope="module")
def referee():
    with closing(Referee()) as opened:
        yield opened


def play_at_random(simulator, reds, moves, steps=100, seed=0):
    """Yield the outcomes of a defender that sleeps often, so that red gets all the way in."""
    rng, count = np.random.default_rng(seed), len(reds)
    simulator.start(seed + np.arange(count), np.array(reds), np.full(count, steps))
    for _ in range(steps):
        blue = rng.choice(moves, count) * (rng.random(count) < np.linspace(0.3, 1, count))
        yield simulator.step(blue)


@pytest.mark.parametrize("leader", ["referee", "engine"])
@pytest.mark.parametrize("moves", [ALL, USEFUL], ids=["all moves", "useful moves"])
def test_either_repeats_the_other_given_its_dice(referee, leader, moves):
    both = Checked(referee, Engine()) if leader == "referee" else Checked(Engine(), referee)
    outcomes = list(play_at_random(both, [B_LINE, MEANDER] * 4, moves, seed=len(moves)))
    red_kinds = {RED_MOVES[move][0] for each in outcomes for move in each.turns[:, MOVE]}
    assert red_kinds == {"sweep", "scan", "exploit", "escalate", "impact"}
    assert min(each.rewards.min() for each in outcomes) < -10


def test_they_agree_on_a_red_that_makes_any_move(referee):
    """Half of red's moves are those of a B_line that plays beside it, so that it gets far."""
    both, guide, rng, count = Checked(referee, Engine()), Engine(), np.random.default_rng(1), 8
    keys, lengths, worst = np.arange(count), np.full(count, 100), 0
    both.start(keys, np.full(count, OUTSIDER), lengths)
    guide.start(keys, np.full(count, B_LINE), lengths)
    for step in range(100):
        red = rng.integers(len(RED_MOVES), size=count)
        if step < 40 and step % 2:
            red = guide.step(np.zeros(count)).turns[:, MOVE]
        blue = rng.choice(ALL, count) * (step > 30)
        worst = min(worst, both.step(blue, red).rewards.min())
    assert worst < -10


def test_after_one_restore_the_service_never_stops_again(referee):
    both, restore = Checked(referee, Engine()), BLUE_MOVES.index(("Restore", "Op_Server0"))
    both.start(np.array([0]), np.array([B_LINE]), np.array([60]))
    outcomes = [both.step(np.array([restore * (step == 30)])) for step in range(60)]
    assert outcomes[29].rewards == -13.1 and outcomes[-1].rewards == -3.1
    assert RED_MOVES[outcomes[-1].turns[0, MOVE]] == ("impact", "Op_Server0")


def test_a_wrong_rule_in_the_engine_is_caught(referee, monkeypatch):
    wrong = engine.HOST_TABLE.copy()
    wrong["tenths"][TARGET] += 1
    monkeypatch.setattr(engine, "HOST_TABLE", wrong)
    with pytest.raises(Disagreement, match=r"rewards differ at step \d+ .* escalate Op_Server0"):
        list(play_at_random(Checked(Engine(), referee), [B_LINE], [0]))


def test_the_referee_s_caches_change_nothing(referee):
    with closing(Referee(is_untouched=True)) as untouched:
        both = Checked(untouched, referee, shares_dice=False)
        assert len(list(play_at_random(both, [B_LINE, MEANDER], ALL, steps=50))) == 50
