import pytest
from team_toys import CREW, MENAGERIE, Crew, assert_the_menagerie_has_learned

from rlyard.agents.marl.config import TeamConfig
from rlyard.agents.marl.tf.jobs import train_environment
from rlyard.agents.marl.tf.teams import load_acts, train
from rlyard.system.errors import UserError
from rlyard.tasks.parallel import ParallelTeam
from rlyard.tasks.teams import episode_returns


def test_unlike_agents_learn_across_a_stop_and_their_saved_models_play(tmp_path):
    def stop(env_steps, metrics):
        if len(logged) == 9:
            raise KeyboardInterrupt
        logged.append(metrics)

    config, logged, again = TeamConfig(**CREW), [], []
    with pytest.raises(KeyboardInterrupt):
        train(Crew, tmp_path, config, log=stop)
    progress = train(Crew, tmp_path, config, log=lambda _, metrics: again.append(metrics))
    assert len(again) == 12 - 8 and again[0]["policy_0/reward"] > 0.8
    assert progress.env_steps == (12 + 1) * 4 * (32 + 32 + 16)
    team = ParallelTeam(Crew())
    returns = episode_returns(team, load_acts(tmp_path / "policy", team.roles), 2**31)
    assert (returns["early"], returns["late"]) == (4, 8) and returns["dial"] > -3
    with pytest.raises(UserError, match="other agents"):
        load_acts(tmp_path / "policy", ParallelTeam(Crew(), share=False).roles)


@pytest.mark.system
def test_agents_of_every_action_space_learn_from_their_own_rewards(tmp_path):
    logged, name = [], "team_toys:Menagerie-v0"
    train_environment(str(tmp_path), name, MENAGERIE, log=lambda _, each: logged.append(each))
    assert_the_menagerie_has_learned(logged, lambda roles: load_acts(tmp_path / "policy", roles))
