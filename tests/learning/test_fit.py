"""The training loop, on a trainer whose one weight counts its steps."""

import math

import pytest
import torch
from torch import nn

from rlyard.learning.fit import Loop, fit
from rlyard.learning.trainer import Intervals, State, Trainer
from rlyard.learning.validation import SCORE, Judge


class CountPolicy:
    def __init__(self, networks):
        self.networks = networks

    @property
    def count(self):
        return int(self.networks.count)


class Counter(Trainer):
    def __init__(self, total, stride=1, fail_at=None, **intervals):
        super().__init__()
        self.total, self.stride, self.fail_at = total, stride, fail_at
        self.intervals, self.events = Intervals(**intervals), []
        self.networks = nn.Module()
        self.networks.register_buffer("count", torch.zeros(()))

    def start(self):
        self.events.append("start")

    def step(self):
        if self.position + self.stride == self.fail_at:
            raise KeyboardInterrupt
        self.position += self.stride
        self.networks.count += 1
        return {"position": self.position, "draw": torch.rand(()).item()}

    def current_policy(self):
        return CountPolicy(self.networks)

    def state(self):
        return State({"position": self.position}, {})

    def restore(self, state):
        self.position = state.notes["position"]
        self.events.append(f"restore {self.position}")

    def after_checkpoint(self):
        self.events.append(self.position)


def judge_of(*scores, lower_is_better=False):
    """The policy after n steps gets the nth score."""
    return Judge(lambda policy: scores[policy.count - 1], lower_is_better)


@pytest.mark.parametrize(("lower_is_better", "kept", "score"), [(True, 2, -1), (False, 3, 5)])
def test_the_best_policy_is_kept(lower_is_better, kept, score):
    trainer = Counter(4, validate=1)
    policy = fit(trainer, judge_of(0, -1, 5, 2, lower_is_better=lower_is_better))
    assert (policy.count, trainer.progress.best_score) == (kept, score)


@pytest.mark.parametrize("lower_is_better", [True, False])
def test_a_tie_goes_to_the_newer_policy(lower_is_better):
    assert fit(Counter(2, validate=1), judge_of(1, 1, lower_is_better=lower_is_better)).count == 2


def test_the_last_policy_is_the_result_without_a_judge_or_if_the_trainer_says_so():
    assert fit(Counter(3, validate=1)).count == 3
    trainer = Counter(3, validate=1)
    trainer.keeps_best = False
    assert fit(trainer, judge_of(9, 1, 1)).count == 3


def test_a_score_of_nan_stops_training():
    with pytest.raises(FloatingPointError, match="NaN"):
        fit(Counter(2, validate=1), judge_of(1, math.nan))


def test_metrics_are_means_since_the_last_log_and_the_end_is_always_logged():
    logged = {}
    fit(Counter(7, log=3, validate=4), judge_of(*range(1, 8)), logged.__setitem__)
    found = {step: (each.get("position"), each.get(SCORE)) for step, each in logged.items()}
    assert found == {3: (2, None), 4: (None, 4), 6: (5, None), 7: (7, 7)}


@pytest.mark.parametrize(
    ("settings", "saved_at"),
    [
        ({}, [10]),
        ({"checkpoint": 4}, [4, 8, 10]),
        ({"checkpoint": 4, "validate": 5}, [4, 5, 8, 10]),
        ({"checkpoint": 4, "stride": 3}, [6, 9, 12]),  # A step may jump over a multiple.
    ],
)
def test_checkpoints_come_at_their_interval_after_validation_and_at_the_end(
    tmp_path, settings, saved_at
):
    fit(trainer := Counter(10, **settings), checkpoint=tmp_path / "checkpoint")
    assert trainer.events == ["start", *saved_at]


def test_a_large_checkpoint_is_not_written_at_every_interval(tmp_path, monkeypatch):
    monkeypatch.setattr("rlyard.learning.fit._LARGE_CHECKPOINT_BYTES", 0)
    fit(trainer := Counter(6, checkpoint=1, validate=4), checkpoint=tmp_path / "checkpoint")
    assert trainer.events == ["start", 1, 4, 6]


def test_a_resumed_run_has_its_weights_its_best_policy_and_its_random_state(tmp_path):
    judge, file, whole, resumed = judge_of(1, 9, 2, 3, 4), tmp_path / "checkpoint", {}, {}
    torch.manual_seed(0)
    fit(Counter(5, validate=1), judge, whole.__setitem__)
    torch.manual_seed(0)
    with pytest.raises(KeyboardInterrupt):
        fit(Counter(5, validate=1, fail_at=4), judge, checkpoint=file)
    torch.manual_seed(1)
    policy = fit(trainer := Counter(5, validate=1), judge, resumed.__setitem__, file)
    assert trainer.events == ["restore 3", 4, 5]
    assert resumed == {4: whole[4], 5: whole[5]}
    assert (policy.count, trainer.progress.best_score) == (2, 9)


def test_a_finished_run_gives_its_result_again_without_a_step(tmp_path):
    judge, file = judge_of(1, 9, 2), tmp_path / "checkpoint"
    fit(first := Counter(3, validate=1), judge, checkpoint=file)
    assert fit(again := Counter(3, validate=1), judge, checkpoint=file).count == 2
    assert again.events == ["restore 3"] and again.progress == first.progress


def test_a_caller_may_take_single_steps_and_go_back_to_a_checkpoint(tmp_path):
    loop = Loop(Counter(5, validate=1), judge_of(1, 9))
    loop.advance()
    loop.save(tmp_path / "checkpoint")
    assert loop.advance()[SCORE] == 9 and loop.policy.count == 2
    loop.restore(tmp_path / "checkpoint")
    assert (loop.policy.count, loop.trainer.progress.best_score) == (1, 1)
