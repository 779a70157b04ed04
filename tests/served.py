"""Playing an environment through a served model, as a caller with only JSON would."""

import json
from contextlib import closing

from mlflow.utils.proto_json_utils import NumpyEncoder
from released_2 import TASKS

from rlyard.learning.policy_folders import read_policy_config
from rlyard.serving.description import Building, describe
from rlyard.serving.player import Player
from rlyard.system.files import write_json
from rlyard.tasks.loading import load_task


def as_json(value):
    return json.loads(json.dumps(value, cls=NumpyEncoder))


def stored_task(name):
    return load_task(TASKS / name / "prepared")


def training_context(task):
    with closing(task.make_training_env()) as env:
        return env.context


def player_of(policy, context, folder, model="first"):
    """Return the player of a policy's folder, which runs on the installed code."""
    description = describe(context, read_policy_config(policy)["conditions"])
    write_json(folder / "task.json", description | {"model": model})
    return Player(policy, folder / "task.json")


def first_request(context, observations):
    request = {"observations": observations, "reset": True}
    if context.buildings:
        fields = Building.model_fields
        request["buildings"] = [{key: getattr(b, key) for key in fields} for b in context.buildings]
    return request


class Caller:
    """A policy that asks a server for each action. `ask` takes a request and returns the answer."""

    def __init__(self, ask):
        self._ask = ask

    def reset(self, context):
        self._context, self.state = context, None

    def act(self, observations, rewards):
        request = {"observations": observations, "rewards": rewards, "state": self.state}
        if self.state is None:
            request = first_request(self._context, observations)
        answer = as_json(self._ask(as_json(request | {"masks": self._context.action_mask()})))
        self.state = answer["state"]
        return answer["actions"]
