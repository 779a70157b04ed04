from functools import partial

import numpy as np
import pytest
import torch
from toys import Match, Recall, match_data, match_return, tiny_dreamer

import rlyard
from rlyard.agents.dreamer.agent import Agent
from rlyard.agents.dreamer.behaviour import Dream
from rlyard.agents.dreamer.config import DreamerConfig
from rlyard.agents.dreamer.held_out import predict_windows
from rlyard.agents.dreamer.standalone import train
from rlyard.agents.rules.simple import RandomActions
from rlyard.data.collection import record
from rlyard.system.errors import UserError
from rlyard.tasks.gymnasium.env import GymBatch
from rlyard.tasks.rollout import mean_score

CPU = torch.device("cpu")


def quick_learner(**changes):
    values = {
        "setting": "small",
        "rssm": {"hidden": 32, "deter": 32, "stoch": 4},
        "dataset": {"batch": 32, "length": 5},
        "loss_scales": {"reward": 30, "kl": 0.03, "discount": 1},
        "model_opt": {"lr": 5e-3},
        "actor_opt": {"lr": 1e-3},
        "actor_ent": 0.05,
        "imag_horizon": 4,
        "prefill": 600,
        "pretrain": 0,
        "train_every": 2,
    }
    return DreamerConfig.parse(values | changes, "test")


@pytest.mark.parametrize("discrete", [True, False])
def test_it_learns_a_task_that_needs_memory(tmp_path, discrete):
    make = partial(Recall, discrete)
    trained = train(GymBatch(make), quick_learner(steps=1400), tmp_path / "run", device="cpu")
    trained.policy.save(tmp_path / "policy")
    policy, env = rlyard.load_policy(tmp_path / "policy"), GymBatch(make, 200)
    # With no memory, every policy earns 0.5.
    assert mean_score(env, policy) == mean_score(env, trained.policy) > 0.9
    assert trained.env_steps == 1400
    model, repeating = predict_windows(policy.model, record(env, RandomActions())).errors()
    assert (model < repeating / 4).all()
    with pytest.raises(UserError, match="trained on other observations"):
        mean_score(GymBatch(partial(Match, discrete=discrete)), policy)


def test_it_learns_offline_without_touching_the_environment(tmp_path):
    env, data = GymBatch(partial(Match, discrete=True)), match_data(discrete=True)
    env.reset = env.step = None
    trained = train(env, quick_learner(steps=0, pretrain=300), tmp_path, data, device="cpu")
    assert trained.env_steps == data.steps
    assert match_return(trained.policy, discrete=True) > 5.5  # The data's mean is 3, the best 6.


def sequences(actions):
    rng, shape = np.random.default_rng(0), actions.shape[:2]
    first = np.zeros(shape, bool)
    first[0] = True
    vector, reward = rng.normal(size=(*shape, 1)), rng.normal(size=shape)
    batch = {"vector": vector, "reward": reward, "action": actions}
    flags = {"is_first": first, "is_terminal": np.zeros(shape, bool)}
    return {key: values.astype(np.float32) for key, values in batch.items()} | flags


def test_plan2explore_is_curious_about_actions_that_it_has_not_seen():
    torch.manual_seed(0)
    rates = {"expl_opt": {"lr": 0.01}, "actor_ent": 0, "imag_horizon": 1, "discount": 0.1}
    config = tiny_dreamer(expl_behavior="Plan2Explore", disag_target="deter", **rates)
    agent = Agent(config, GymBatch(Match).context, CPU)
    (actor_options,) = agent.explorer.behaviour.actor_optimizer.torch.param_groups
    for number in range(150):
        actor_options["lr"] = 0.01 * (number > 100)  # Until then the ensemble disagrees everywhere.
        agent.update(sequences(np.full((6, 8, 1), -1.0)), number)
    batch = {key: torch.tensor(each) for key, each in sequences(np.full((6, 8, 1), -1.0)).items()}
    features = agent.model.loss(batch)[1].states.features
    seen, unseen = (
        agent.explorer.novelty(Dream(features, torch.full((5, 8, 1), action))).mean()
        for action in (-1.0, 1.0)
    )
    assert unseen > 2 * seen
    assert agent.explorer.behaviour.actor(features).mode().mean() > 0.3


@pytest.mark.parametrize(
    "changes",
    [
        {"rssm": {"discrete": 0, "ensemble": 2, "norm": "layer"}, "expl_behavior": "ModelLoss"},
        {"version": 3, "actor_grad": "both", "expl_behavior": "Plan2Explore"},
        {"actor_grad": "both", "slow_target": False, "slow_baseline": False},
        {"expl_behavior": "Plan2Explore", "expl_extr_scale": 1, "disag_log": True},
        {"model_opt": {"opt": "nadam"}, "critic_opt": {"opt": "momentum"}, "pred_discount": False},
    ],
)
@pytest.mark.parametrize("mixed_precision", [False, True])
def test_every_network_learns_under_each_option(changes, mixed_precision):
    torch.manual_seed(0)
    changes = changes | {"model_opt": {"wd": 0} | changes.get("model_opt", {})}
    agent = Agent(tiny_dreamer(**changes), GymBatch(Match).context, CPU)
    agent.mixed_precision = mixed_precision  # The CPU's bfloat16 stands in for a GPU's.
    before = {name: each.clone() for name, each in agent.named_parameters()}
    batch = sequences(np.random.default_rng(0).uniform(-1, 1, (6, 8, 1)))
    losses = [agent.update(batch, number)["model_loss"] for number in range(1, 11)]
    assert losses[-1] < losses[0]
    assert [name for name, each in agent.named_parameters() if each.equal(before[name])] == []


def test_the_slow_critic_follows_only_every_so_often():
    agent = Agent(tiny_dreamer(slow_target_update=3), GymBatch(Match).context, CPU)
    critic, slow, followed = agent.behaviour.critic, agent.behaviour.slow_critic, []
    for number in range(1, 7):
        agent.update(sequences(np.zeros((6, 8, 1))), number)
        followed.append(torch.equal(critic[-1].weight, slow[-1].weight))
    assert followed == [False, False, True] * 2


def test_the_paper_s_setting_has_the_paper_s_sizes():
    config = DreamerConfig(setting="paper", actor_opt={"clip": 5})
    assert (config.rssm.deter, config.rssm.stoch, config.rssm.discrete) == (600, 32, 32)
    assert (config.actor_opt.lr, config.actor_opt.clip) == (4e-5, 5)  # A block merges key by key.
