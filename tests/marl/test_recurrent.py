"""A team's memory in sampling, in learning and in play, and episodes that resume. No Ray runs."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from ray.rllib.core.columns import Columns
from served import Caller, player_of
from team_toys import Auction, Crew, Recall
from untrained import shaken

from rlyard.agents.marl.config import RLlibConfig
from rlyard.agents.marl.memories import sequences
from rlyard.agents.marl.params import MarlOwn
from rlyard.agents.marl.progress import Progress
from rlyard.agents.marl.rllib.module import RoleModule
from rlyard.agents.marl.rllib.policy import Actor, TeamPolicy
from rlyard.agents.marl.sampling import Sampler, state_sizes
from rlyard.api.teams import TeamPlayer
from rlyard.system.errors import UserError
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.team import DistrictTeam
from rlyard.tasks.parallel import ParallelTeam
from rlyard.tasks.rollout import play, transitions
from rlyard.tasks.teams import episode_returns

pytestmark = pytest.mark.xdist_group("ray")  # For the import of RLlib.
CONFIG = RLlibConfig(recurrent=True, memory_size=5, width=8, steps=11, discount=0.5, gae_lambda=0.5)


def modules_for(roles, config=CONFIG):
    torch.manual_seed(0)
    sizes = state_sizes([Actor(role, config).encode.size for role in roles], config)
    settings = (
        {"role": role, "config": config, "state_size": size}
        for role, size in zip(roles, sizes, strict=True)
    )
    spaces = {"observation_space": Box(0, 1, (1,)), "action_space": Discrete(2)}
    return [shaken(RoleModule(model_config=own, **spaces)) for own in settings]


def sampler_of(make, config=CONFIG):
    return Sampler([ParallelTeam(make()) for _ in range(2)], [0, 0], config, [0])


@pytest.mark.parametrize("make", [Recall, Crew, lambda: Auction("by the rules")])
@pytest.mark.parametrize("length", [1, 4, 64])
def test_the_learner_recomputes_what_the_sampler_saw(make, length):
    """Agents join, leave, wait and are paid late, in episodes that outlast a sample."""
    samplers = [sampler_of(make), sampler_of(make)]  # As two runners, whose numbers are alike.
    modules = modules_for(samplers[0].roles)
    for _ in range(4):
        samples = [each.sample(modules) for each in samplers]
        batch, _ = Progress(samplers[0].roles, CONFIG, 0).digest(samples)
        for r, module in enumerate(modules):
            columns = module.sequence_columns(batch[r], length)
            columns["memories"][~columns["starts"]] = np.nan  # It must compute these itself.
            found = module.forward_train({k: torch.from_numpy(v) for k, v in columns.items()})
            inputs = found[Columns.ACTION_DIST_INPUTS].detach().numpy()
            played = columns[Columns.ACTION_DIST_INPUTS].reshape(inputs.shape)
            np.testing.assert_allclose(inputs, played, atol=1e-5)
            values = module.compute_values({}, found[Columns.EMBEDDINGS]).detach().numpy()
            sampled = np.concatenate([s.rows[r].returns - s.rows[r].advantages for s in samples])
            assert np.abs(values[:, None] - sampled).min(axis=1).max() < 1e-4
    assert length == 1 or not columns["starts"].all()


def test_a_memory_starts_empty_in_each_episode_and_when_its_agent_joins():
    sampler = sampler_of(Recall, CONFIG.model_copy(update={"steps": 21}))
    (rows,) = sampler.sample(modules_for(sampler.roles)).rows
    is_first = rows.observations[:, 0] != 0
    assert is_first.sum() == 2 * 2 * 3 and (rows.memories.any(axis=1) == ~is_first).all()


def test_the_value_at_a_time_limit_is_read_with_that_episode_s_memory():
    def targets(time_limit):
        config = CONFIG.model_copy(update={"steps": 2, "gae_lambda": 0})
        sampler = Sampler([ParallelTeam(Crew(), time_limit=time_limit)], [0], config, [0])
        return sampler.sample(modules_for(sampler.roles)).rows[0].returns

    assert targets(2).tolist() == targets(None).tolist()


@given(st.sets(st.integers(0, 60), min_size=1), st.integers(1, 9), st.randoms())
def test_sequences_hold_every_row_and_join_only_successive_steps(numbers, length, random):
    numbers = np.array(random.sample(sorted(numbers), len(numbers)))
    indices, starts = sequences(numbers, length)
    assert set(indices.ravel()) == set(range(len(numbers))) and starts[:, 0].all()
    assert indices.size < len(numbers) + length
    assert ((np.diff(numbers[indices]) == 1) == ~starts[:, 1:]).all()


@pytest.mark.parametrize("make", [Recall, Crew])
@pytest.mark.parametrize("samples", [1, 2, 7])
def test_a_restored_sampler_goes_on_as_the_first_does(make, samples):
    first, second = sampler_of(make), sampler_of(make)
    modules = modules_for(first.roles)
    for _ in range(samples):
        first.sample(modules)
    assert second.restore(first.state())
    for _ in range(2):
        np.testing.assert_equal(second.sample(modules), first.sample(modules))


def test_a_district_that_was_joined_halfway_is_restored_too(schema):
    first, second = (
        Sampler([DistrictTeam(DistrictEnv(schema, copies=2))], [0.5], CONFIG, [0]) for _ in "12"
    )
    first.sample(modules := modules_for(first.roles))
    assert second.restore(first.state())
    for _ in range(5):
        np.testing.assert_equal(second.sample(modules), first.sample(modules))


def test_an_environment_that_ignores_its_seed_is_not_taken_as_restored():
    class Unseeded(Crew):
        def observe(self):
            seen, infos = super().observe()
            return seen | {"dial": np.random.default_rng().random(1)}, infos

    first = sampler_of(Unseeded)
    first.sample(modules_for(first.roles))
    assert not sampler_of(Unseeded).restore(first.state())


def test_in_a_game_of_turns_predict_remembers_what_evaluation_does(monkeypatch):
    team, env, memories = ParallelTeam(Auction("by the rules")), Auction("by the rules"), []
    shaken((policy := TeamPolicy(team.roles, CONFIG)).networks)
    step = policy.actors[0].step

    def noting(observations, masks, memory):
        memories.append(memory)
        return step(observations, masks, memory)

    monkeypatch.setattr(policy.actors[0], "step", noting)
    acts = policy.acts(team.roles)
    for _ in range(2):
        episode_returns(team, acts, 0)
    env.reset()
    player = TeamPlayer(policy, None, env)
    for _ in range(4):
        seen = {agent: env.observe(agent) for agent in env.agents}
        env.step(player.predict(seen, None, None)[env.agent_selection])
    assert memories[1][0].any(axis=1).tolist() == [True, False]
    np.testing.assert_equal(memories[:4] * 2, memories[4:])


def test_a_served_team_s_memory_travels_in_its_state(schema, tmp_path):
    env, config = DistrictEnv(schema), CONFIG.model_copy(update={"algorithm": "ippo"})
    torch.manual_seed(0)
    policy = TeamPolicy(DistrictTeam(env, share=False).roles, config)
    for actor in policy.actors:
        actor.encode.standardise.deviation *= 30
        actor.body[-1].weight.data *= 30
    policy.conditions = {"task": "district"}
    policy.save(tmp_path / "policy")
    workers = [player_of(tmp_path / "policy", env.context, tmp_path) for _ in range(2)]

    def ask(request):
        workers.reverse()
        return workers[0].predict({"state": None} | request)

    steps = list(transitions(env, policy))
    served = play(env, Caller(ask)).actions
    np.testing.assert_allclose(served, [each.actions for each in steps], atol=2e-5)
    policy.reset(env.context)
    assert np.abs(policy.act(steps[9].observations) - served[9]).max() > 1e-3


def test_a_memory_is_refused_where_it_would_be_ignored():
    with pytest.raises(ValidationError, match="recurrent is for the rllib back end"):
        MarlOwn(environment="team_toys:Recall", backend="tf-agents", recurrent=True)
    roles = ParallelTeam(Recall()).roles
    notes = Progress(roles, CONFIG, 0).notes()
    del notes["identity"]["recurrent"]  # As the checkpoints of earlier releases are.
    with pytest.raises(UserError, match="another recurrent"):
        Progress(roles, CONFIG, 0).check(notes, "The checkpoint")
