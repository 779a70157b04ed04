import math
from dataclasses import replace
from functools import partial

import pytest
import torch
from toys import STEPS, Count, Match, match_data, match_return

import rlyard
from rlyard.agents.dt import training
from rlyard.agents.dt.config import DecisionTransformerConfig
from rlyard.agents.dt.training import SteppedTrainer, Validation, train
from rlyard.system.errors import UserError
from rlyard.tasks.gymnasium.env import GymBatch
from rlyard.tasks.rollout import play

SMALL = {"context": 3, "width": 32, "layers": 1, "heads": 4}
SMALL |= {"learning_rate": 3e-3, "warmup_updates": 10}
SHORT = DecisionTransformerConfig(**SMALL, updates=12, log_every=4, target_return=3)


def test_it_learns_to_earn_what_it_is_asked_for_with_discrete_actions(tmp_path):
    config = DecisionTransformerConfig(
        **SMALL, updates=500, final_learning_rate_share=0.1, dropout=0, target_quantiles=(0, 0.5, 1)
    )
    validation = Validation(partial(GymBatch, partial(Match, discrete=True), 10), False)
    trained = train(match_data(discrete=True), config, validation, device="cpu")
    trained.policy.save(tmp_path / "dt")
    policy = rlyard.load_policy(tmp_path / "dt")
    assert policy.target_return == STEPS
    assert match_return(policy, True) == match_return(trained.policy, True) > 5.5
    policy.target_return = 0
    assert match_return(policy, True) < 0.5  # The data's mean is 3.
    with pytest.raises(UserError, match="trained on other observations"):
        play(GymBatch(Count), policy)


def test_on_mostly_poor_data_it_follows_its_target_and_beats_cloning():
    poor, middling, good = (
        match_data(episodes=n, skill=s) for n, s in [(60, 0.1), (40, 0.5), (10, 1)]
    )
    data = replace(poor, episodes=poor.episodes + middling.episodes + good.episodes)
    shared = {"data": data, "device": "cpu", "progress": False}
    cloned = rlyard.train("bc", Match, updates=100, validations=1, width=16, **shared)
    policy = rlyard.train("dt", Match, updates=250, **SMALL, **shared)
    assert policy.target_return == STEPS
    assert rlyard.evaluate(cloned, Match, episodes=20).mean() < 2.5
    for target in (0, 3, STEPS):
        policy.target_return = target
        earned = rlyard.evaluate(policy, Match, episodes=20).mean()
        assert earned == pytest.approx(target, abs=0.75)


def test_divergence_fails_and_leaves_the_last_good_checkpoint(tmp_path, monkeypatch):
    data, loss = match_data(episodes=5), training.action_loss
    factors = iter([1] * 6 + [math.nan] * 2)
    monkeypatch.setattr(training, "action_loss", lambda *a, **k: loss(*a, **k) * next(factors))
    with pytest.raises(FloatingPointError, match="update 7"):
        train(data, SHORT, checkpoint=tmp_path / "checkpoint")
    assert SteppedTrainer(data, SHORT).restore(tmp_path / "checkpoint")["updates"] == 4


def test_episodes_shorter_than_the_context_give_a_finite_loss():
    trainer = SteppedTrainer(match_data(episodes=3), SHORT.model_copy(update={"context": 20}))
    assert 0 < trainer.update()["loss"] < 2


def test_gradients_are_clipped():
    trainer = SteppedTrainer(
        match_data(episodes=3), SHORT.model_copy(update={"gradient_clip": 1e-3})
    )
    assert trainer.update()["gradient_norm"] > 0.01
    gradients = torch.cat([each.grad.ravel() for each in trainer.model.parameters()])
    assert gradients.norm().item() == pytest.approx(1e-3, rel=1e-3)


def test_no_data_and_no_target_are_clear_errors():
    data = match_data(episodes=1)
    with pytest.raises(UserError, match="no data"):
        train(replace(data, episodes=[]), SHORT)
    with pytest.raises(UserError, match="Give a target_return"):
        train(data, DecisionTransformerConfig())


def test_damaged_weights_are_named(tmp_path):
    train(match_data(episodes=2), SHORT).policy.save(tmp_path)
    (tmp_path / "weights.safetensors").write_bytes(b"cut off")
    with pytest.raises(UserError, match=r"weights\.safetensors is missing or damaged"):
        rlyard.load_policy(tmp_path)
