"""Tables of logs, and wrong observations, for environments whose spaces are nested."""

import copy

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

import rlyard
from rlyard.data.logs.config import LogsConfig
from rlyard.data.logs.importing import import_logs
from rlyard.system.errors import UserError
from rlyard.tasks.gymnasium.env import GymBatch
from rlyard.tasks.gymnasium.observations import typed
from rlyard.tasks.gymnasium.spaces import FlatObservations

LIFT = Dict({"load": Box(0, 9, (2,)), "floor": Discrete(3, start=-1)})  # Gymnasium sorts the keys.
ROOM = Dict({"warmth": Box(0, 99, (1,)), "damp": Box(0, 99, (1,))})
PUSH = Discrete(3, start=-1)


class Still(gymnasium.Env):
    def __init__(self, seen, done=PUSH):
        self.observation_space, self.action_space = copy.deepcopy(seen), done

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, True, False, {}


def imported(folder, header, row, *spaces):
    """Import a log of one step, as the pipeline and `rlyard data import` do."""
    (file := folder / "log.csv").write_text(f"{header},reward,terminated\n{row},1,true\n")
    context = GymBatch(lambda: Still(*spaces), 1).context
    return import_logs(LogsConfig(files=(str(file),)), context).episodes[0]


@pytest.mark.parametrize(
    ("space", "header", "row", "flat"),
    [
        (ROOM, "obs_warmth,obs_damp", "21,60", [60, 21]),
        (LIFT, "obs_load_1,obs_Floor,obs_load_0", "7,-1,5", [1, 0, 0, 5, 7]),
        (LIFT, "obs_0,obs_1,obs_2", "1,5,7", [0, 0, 1, 5, 7]),
        (LIFT, "obs_0,obs_1,obs_2,obs_3,obs_4", "0,1,0,5,7", [0, 1, 0, 5, 7]),
        (Discrete(3, start=2), "obs", "3", [0, 1, 0]),
    ],
)
def test_a_table_s_columns_find_their_entries(space, header, row, flat, tmp_path):
    episode = imported(tmp_path, f"{header},action", f"{row},0", space)
    assert episode.observations[0].tolist() == flat


def test_a_table_s_actions_find_their_entries(tmp_path):
    done = Dict({"valve": PUSH, "fan": Discrete(2)})
    episode = imported(tmp_path, "obs,action_valve,action_fan", "3,-1,1", Box(0, 9, (1,)), done)
    assert episode.actions.tolist() == [3]  # The fan's second choice, and the valve's first of 3.


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ("obs_level,obs_load_0,obs_load_1", "0,5,7", "needs the column floor"),
        ("obs_floor,obs_load_0,obs_load_1", "-2,5,7", "floor -2.0 is not in Discrete"),
        ("obs_floor,obs_load_0,obs_load_1", "0.5,5,7", "floor 0.5 is not in Discrete"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(header, row, message, tmp_path):
    with pytest.raises(UserError, match=message):
        imported(tmp_path, f"{header},action", f"{row},0", LIFT)


def test_load_dataset_matches_named_columns(tmp_path):
    (file := tmp_path / "log.csv").write_text("warmth,damp,action,reward,done\n21,60,0,1,true\n")
    data = rlyard.load_dataset(file, lambda: Still(ROOM), observations=["warmth", "damp"])
    assert data.episodes[0].observations[0].tolist() == [60, 21]


@pytest.mark.parametrize(
    ("space", "observation", "message"),
    [
        (LIFT, {"floor": -2, "load": [0, 0]}, "floor is -2, which is not in its space"),
        (LIFT, {"floor": 2, "load": [0, 0]}, "floor is 2, which is not in its space"),
        (MultiDiscrete([2, 3]), [2, 0], "not in its space"),
        (LIFT, {"floor": 0}, "it has no key 'load'"),
        (LIFT, np.zeros(5), "its type is ndarray, not dict"),
    ],
)
def test_a_wrong_observation_is_named(space, observation, message):
    with pytest.raises(UserError, match=message):
        FlatObservations(space).flatten(typed(space, observation))
