"""The parts of version 3's defaults for ordinary tasks."""

from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from hypothesis import given
from hypothesis import strategies as st
from toys import tiny_dreamer

import rlyard
from rlyard.agents.dreamer import Dreamer
from rlyard.agents.dreamer.agent import Agent
from rlyard.agents.dreamer.config import BatchShape, DreamerConfig, ReplayConfig, RSSMConfig
from rlyard.agents.dreamer.image_size import for_images
from rlyard.agents.dreamer.ordinary import for_few_observations
from rlyard.agents.dreamer.replay import Replay
from rlyard.agents.dreamer.rssm import RSSM, State
from rlyard.agents.dreamer.scales import EntropyFloor, ValueScale
from rlyard.agents.dreamer.search import Search
from rlyard.agents.dreamer.standalone import StandaloneTrainer, train
from rlyard.agents.rules.simple import RandomActions
from rlyard.data.collection import record
from rlyard.data.episodes import Dataset
from rlyard.learning.discovery import findings
from rlyard.learning.muon import Muon
from rlyard.system.settings import merged
from rlyard.tasks.gymnasium.env import GymBatch
from rlyard.tasks.interface import Context

CPU = torch.device("cpu")
VECTORS = Context(Box(-1, 1, (1,)), Discrete(2))
QUICK = {
    "rssm": {"hidden": 24, "deter": 16, "stoch": 4},
    **{head: {"layers": 1, "units": 24} for head in ("actor", "critic", "expl_head")},
    **{"dataset": {"batch": 24, "length": 4}, "imag_starts": 32, "imag_horizon": 4},
    **{"prefill": 500, "pretrain": 0, "actor_warmup": 20, "disag_models": 2},
}


def as_the_stage_has_it(**values):
    values = {"version": 3} | values
    return DreamerConfig(**merged(Dreamer().defaults_given(values), values))


def test_the_pace_of_updates_follows_the_steps_unless_it_is_given():
    paces = [as_the_stage_has_it(steps=each).train_every for each in (10**3, 10**5, 10**7)]
    assert paces[0] < paces[1] == paces[2]
    assert as_the_stage_has_it(steps=10**5, train_every=2).train_every == 2


@pytest.mark.parametrize("values", [{"setting": "paper"}, {"predicted": ["charge"]}])
def test_other_settings_and_partly_replayed_tasks_keep_categorical_latents(values):
    assert as_the_stage_has_it(**values).rssm.discrete > 0 == as_the_stage_has_it().rssm.discrete


def test_observing_at_once_gives_the_states_that_acting_step_by_step_would():
    torch.manual_seed(0)
    rssm = RSSM(RSSMConfig(hidden=8, deter=5, stoch=3, discrete=0, absolute=True), 4, 2)
    embeddings, actions = torch.randn(6, 3, 4), torch.randn(6, 3, 2)
    is_first = torch.zeros(6, 3, dtype=torch.bool)
    is_first[0] = is_first[3, 1] = True
    states, posteriors = rssm.observe(embeddings, actions, is_first)
    state = rssm.initial(3, CPU)
    for t, goes_on in enumerate(~is_first[..., None]):
        deterministic = rssm.recur(State(*(part * goes_on for part in state)), actions[t] * goes_on)
        torch.testing.assert_close(deterministic, states.deterministic[t])
        centre = rssm.posterior(deterministic, embeddings[t]).centre
        torch.testing.assert_close(centre, posteriors.centre[t])
        state = State(deterministic, states.stochastic[t])


def test_a_new_scale_for_the_values_changes_no_value():
    scale, layer, features = ValueScale(), torch.nn.Linear(3, 1), torch.randn(5, 3)
    before = scale(layer(features))
    for _ in range(1500):
        scale.follow(torch.tensor([-70.0, -90.0]), layer)
    assert (scale.mean.item(), scale.deviation.item()) == pytest.approx((-80, 10), rel=1e-3)
    torch.testing.assert_close(scale(layer(features)), before, atol=0.02, rtol=0)


def sequences(reward, shape=(4, 24)):
    is_first = np.zeros(shape, bool)
    is_first[0] = True
    choices = np.random.default_rng(0).integers(2, size=shape)
    values = {"vector": np.zeros((*shape, 1)), "action": np.eye(2)[choices]}
    values |= {"reward": np.full(shape, reward)}
    flags = {"is_first": is_first, "is_terminal": np.zeros(shape, bool)}
    return {key: np.float32(each) for key, each in values.items()} | flags


def test_the_critic_reaches_a_large_return_while_the_actor_warms_up():
    torch.manual_seed(0)
    agent = Agent(as_the_stage_has_it(**QUICK, discount=0.95), VECTORS, CPU)
    for number in range(as_the_stage_has_it().actor_warmup):
        metrics = agent.learn(sequences(-8.0), number, Search(is_over=True).learners)
    assert metrics["critic"].item() == pytest.approx(-8 / 0.05, rel=0.15)


def test_the_actor_starts_slowly_and_with_a_larger_entropy_bonus():
    config = tiny_dreamer(
        actor_warmup=100, actor_ent=0.002, actor_ent_start=8, actor_ent_discrete=0.5
    )
    agent, found = Agent(config, VECTORS, CPU), []
    for done, updates in ((0, 9), (0.25, 49), (0.5, 200)):
        agent.set_progress(done, updates)
        rate = agent.behaviour.actor_optimizer.torch.param_groups[0]["lr"]
        found.append((rate / config.actor_opt.lr, agent.behaviour.entropy_bonus))
    np.testing.assert_allclose(found, [(0.01, 0.016), (0.25, 0.004), (1, 0.001)], rtol=1e-5)


def test_the_entropy_bonus_rises_below_the_floor_but_only_to_its_limit():
    def bonus_after(floor, entropy):
        return float([floor(0.001, torch.tensor(entropy)) for _ in range(200)][-1])

    many = EntropyFloor(share=0.3, choices=10, most=0.01)  # The floor is log 3, or 1.1.
    assert bonus_after(many, 1.2) == pytest.approx(0.001)
    assert bonus_after(many, 0.1) == pytest.approx(0.01) and many.is_holding
    assert bonus_after(many, 2.0) == pytest.approx(0.001) and not many.is_holding
    assert bonus_after(EntropyFloor(0.3, choices=2, most=0.01), 0.0) == pytest.approx(0.001)


def test_the_critic_s_targets_on_real_sequences_stop_at_a_restart_and_at_a_termination():
    config = tiny_dreamer(discount=0.5, discount_lambda=1.0, clip_rewards="identity")
    agent = Agent(config, VECTORS, CPU)
    torch.nn.init.constant_(agent.behaviour.critic[-1].bias, 4.0)  # Every value is 4.
    batch = {
        "reward": torch.tensor([[0.0], [1], [2], [1000], [3]]),
        "is_first": torch.tensor([[True], [False], [False], [True], [False]]),
        "is_terminal": torch.tensor([[False], [False], [False], [False], [True]]),
    }
    features = torch.zeros(5, 1, agent.model.rssm.feature_size)
    targets = np.array([1 + 0.5 * (2 + 0.5 * 4), 2 + 0.5 * 4, 3])  # Row 2 has no next state.
    loss = agent.behaviour.replay_loss(agent.model, features, batch, agent.behaviour.aims.discount)
    assert loss.item() == pytest.approx((0.5 * (targets - 4) ** 2).sum() / 4)


def test_version_3_s_reconstruction_loss_is_the_whole_squared_error():
    losses = []
    for version in (2, 3):
        model = Agent(tiny_dreamer(version=version), VECTORS, CPU).model
        torch.nn.init.zeros_(model.decoders[0][-1].weight)
        torch.nn.init.constant_(model.decoders[0][-1].bias, 3.0)
        batch = {key: torch.tensor(each) for key, each in sequences(0.0).items()}
        losses.append(model.loss(batch)[2]["vector_loss"].item())
    assert losses == pytest.approx([4.5, 9])


def numbered_replay(folder, lengths, **settings):
    """Return a replay whose rewards number its rows."""
    replay, ends = Replay(folder, ReplayConfig(by_length=True, **settings)), np.cumsum(lengths)
    for end, length in zip(ends, lengths, strict=True):
        replay.add({"reward": np.arange(end - length, end), "is_first": np.arange(length) == 0})
    return replay


def test_the_replay_draws_the_ends_of_episodes_as_often_as_their_middles(tmp_path):
    replay = numbered_replay(tmp_path, [3, 25, 12])
    batch = replay.sample(BatchShape(batch=4000, length=8), np.random.default_rng(0))
    assert np.bincount(batch["reward"].ravel()) / 800 == pytest.approx(np.ones(40), abs=0.15)
    follows = np.diff(batch["reward"], axis=0) == 1
    assert (follows | batch["is_first"][1:]).all()


def test_the_replay_favours_recent_and_online_steps_when_asked(tmp_path):
    shape, rng = BatchShape(batch=2000, length=4), np.random.default_rng(0)
    recent = numbered_replay(tmp_path / "a", [10] * 19 + [11], recent_share=0.5).sample(shape, rng)
    assert (recent["reward"] >= 180).mean() == pytest.approx(0.55, abs=0.04)
    online = numbered_replay(tmp_path / "b", [10] * 20, online_share=0.6)
    assert (online.sample(shape, rng, (), 19)["reward"] >= 190).mean() == pytest.approx(
        0.6, abs=0.04
    )


@pytest.mark.parametrize(
    ("rewards", "ends_at", "expected"),
    [
        ([-1, -1, -1, -1], [], []),
        ([-1, -1, -1, -1], [2], [2]),  # The end of a costly episode.
        ([0, 0, 0, 1], [1, 3], [3]),  # A hole is no finding, and a goal is.
        ([-1, -100, -1, -1], [1], []),  # A cliff.
        ([1, 1, 1, 1], [3], [3]),  # A fall.
        ([0.1, -2, 3, 0.5], [], [0, 1, 2, 3]),
    ],
)
def test_a_finding_is_a_step_that_shows_what_to_do(rewards, ends_at, expected):
    found = findings(np.array(rewards, float), np.isin(np.arange(4), ends_at))
    assert np.flatnonzero(found).tolist() == expected


def test_the_search_hands_over_to_the_task_s_actor_by_stages():
    config, search = as_the_stage_has_it(steps=1000, expl_until_found=2), Search()

    def after(rewards, steps):
        episode = {
            "reward": np.array([0, *rewards]),
            "is_terminal": np.zeros(len(rewards) + 1, bool),
        }
        search.look([episode], steps, config)
        return (*search.learners, [search.explorer_plays(each) for each in (0, 1)])

    assert after([0] * 6, 900) == (False, True, [True, True])
    assert after([0] * 5 + [1], 100) == (True, True, [True, False])
    assert after([0] * 4 + [1, 1], 100) == (True, False, [False, False])
    # Where the usual reward is the best, nothing is ever found.
    assert after([0] * 5 + [-1], 100) == (True, True, [True, False])
    assert after([0] * 5 + [-1], 500) == (True, False, [False, False])


class Corridor(gymnasium.Env):
    """A reward lies 12 steps to the right, and a step to the left goes back to the start."""

    observation_space, action_space = Box(0, 12, (1,)), Discrete(2)

    def __init__(self, reward=1.0):
        self.prize = reward

    def reset(self, *, seed=None, options=None):
        self.place = self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.place, self.time = (self.place + 1) * int(action), self.time + 1
        found = self.place == 12
        return np.float32([self.place]), self.prize * found, found, self.time == 16, {}


def test_it_finds_and_keeps_a_tiny_reward_that_plain_random_play_would_miss():
    env = partial(Corridor, 1e-4)
    settings = QUICK | {"imag_starts": 0, "discount": 0.8, "train_every": 3, "eval_every": 0}
    settings |= {"actor_opt": {"lr": 2e-3}, "actor_warmup": 100}

    def learns(seed):
        policy = rlyard.train("dreamer", env, steps=1500, seed=seed, progress=False, **settings)
        return rlyard.evaluate(policy, env, episodes=2) == pytest.approx([1e-4] * 2)

    # At this size one seed in five fails, and which one depends on the processor.
    assert any(map(learns, range(3)))


def test_a_run_that_stops_during_the_search_ends_as_an_unbroken_one(tmp_path):
    values = QUICK | {"prefill": 400, "train_every": 20, "log_every": 100, "expl_until_found": 99}
    config = as_the_stage_has_it(**values, steps=600)

    def weights(folder, stops=()):
        def log(clock, metrics):
            if stops and clock.frames > stops[0]:
                del stops[0]
                raise KeyboardInterrupt

        while True:
            try:
                policy = train(GymBatch(Corridor, 3), config, folder, device="cpu", log=log).policy
                return list(policy.networks.state_dict().values())
            except KeyboardInterrupt:
                pass

    assert all(map(torch.equal, weights(tmp_path / "a"), weights(tmp_path / "b", [330, 530])))


def with_images(side):
    return Context(Box(0, 255, (side, side, 3), np.uint8), Discrete(2))


@pytest.mark.parametrize("version", [2, 3])
def test_images_are_shrunk_only_if_no_size_is_asked_for(version):
    def size(**values):
        return for_images(as_the_stage_has_it(version=version, **values), with_images(32))

    assert size().render_size == (16, 16)
    asked, usual = size(render_size=[64, 64]), DreamerConfig()
    assert asked.render_size == (64, 64)
    assert asked.encoder.cnn_kernels == usual.encoder.cnn_kernels
    assert asked.decoder.cnn_kernels == usual.decoder.cnn_kernels


@given(st.integers(1, 70), st.integers(1, 70))
def test_the_model_draws_images_of_any_size_that_is_asked_for(height, width):
    config = tiny_dreamer(render_size=[height, width])
    model = Agent(for_images(config, with_images(9)), with_images(9), CPU).model
    assert model.encode({"image": torch.zeros(1, height, width, 3)}).shape[-1] > 0
    drawn = model.decode(torch.zeros(1, model.rssm.feature_size))["image"]
    assert drawn.shape == (1, height, width, 3)


@pytest.mark.parametrize(("name", "expected"), [("MountainCar-v0", 16), ("Blackjack-v1", 8)])
def test_it_imagines_further_where_observations_change_slowly(tmp_path, name, expected):
    config = as_the_stage_has_it(steps=400, prefill=400, pretrain=1)
    for _ in ("a new run", "a resumed run"):
        env = GymBatch(partial(gymnasium.make, name))
        trainer = StandaloneTrainer(env, config, tmp_path, None, None, 0, "cpu", lambda *_: None)
        trainer.finish()
        used = trainer.agent.behaviour.config
        assert (used.imag_horizon, used.imag_horizon * used.imag_starts) == (expected, 8 * 192)
        assert used.discount == pytest.approx(1 - 0.08 / expected)
    assert as_the_stage_has_it(imag_horizon=8).imag_stretch == 1
    assert as_the_stage_has_it(discount=0.9).stretched().discount == pytest.approx(0.9)


@pytest.mark.parametrize(("name", "expected"), [("CartPole-v1", True), ("LunarLander-v3", False)])
def test_the_discount_starts_low_only_where_surviving_pays(tmp_path, name, expected):
    config = as_the_stage_has_it(**QUICK, steps=1000)
    env = GymBatch(partial(gymnasium.make, name))
    trainer = StandaloneTrainer(env, config, tmp_path, None, None, 0, "cpu", lambda *_: None)
    while not trainer.schedule.updates:
        trainer.step()
    assert (trainer.agent.behaviour.aims.discount < 0.99) == expected
    assert as_the_stage_has_it(discount=0.9).discount_start is None


def test_the_horizon_grows_geometrically_until_the_usual_discount():
    agent, discounts = Agent(as_the_stage_has_it(**QUICK), VECTORS, CPU), []
    for done in (0, 0.15, 0.4, 0.65, 1):
        agent.limit_discount(0.96, done)
        discounts.append(agent.behaviour.aims.discount)
    assert discounts == pytest.approx([0.96, 0.96, 0.98, 0.99, 0.99])


def test_the_replay_holds_all_offline_data_whatever_its_capacity(tmp_path):
    env = GymBatch(partial(gymnasium.make, "Pendulum-v1"), 3)
    context = env.context
    data = Dataset(record(env, RandomActions()), context.observation_space, context.action_space)
    config = as_the_stage_has_it(**QUICK, steps=0, replay={"capacity": 250})
    trainer = StandaloneTrainer(env, config, tmp_path, data, None, 0, "cpu", lambda *_: None)
    assert trainer.replay.steps == data.steps == 600


def test_muon_steps_each_stacked_layer_as_it_would_step_that_layer_alone():
    torch.manual_seed(0)
    stacked, layers = torch.zeros(18, 8), [torch.zeros(6, 8) for _ in range(3)]
    stacked.grad = torch.randn(18, 8)
    for layer, gradient in zip(layers, stacked.grad.chunk(3), strict=True):
        layer.grad = gradient
    for muon in (Muon([stacked], 0, {stacked: 3}), Muon(layers, 0)):
        muon.param_groups[0]["lr"] = 1
        muon.step()
    assert stacked.abs().min() > 0
    torch.testing.assert_close(stacked, torch.cat(layers))


def test_few_distinct_observations_get_one_categorical_latent_unless_others_are_asked_for():
    def latent(name, **values):
        context = GymBatch(partial(gymnasium.make, name)).context
        rssm = for_few_observations(as_the_stage_has_it(**values), context).rssm
        return rssm.stoch, rssm.discrete

    assert latent("FrozenLake-v1") == (1, 64)
    assert latent("FrozenLake-v1", rssm={"stoch": 5}) == (5, 0)
    assert latent("Blackjack-v1") == latent("CartPole-v1") == (24, 0)


def test_a_finding_does_not_end_the_exploration_that_the_user_asked_for():
    asked = as_the_stage_has_it(expl_behavior="Plan2Explore", expl_until=20_000)
    assert (asked.expl_until_found, as_the_stage_has_it().expl_until_found) == (0, 10)
