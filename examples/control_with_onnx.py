"""Control a district for its whole period with an exported policy, and no torch.

    rlyard export dt --to dt.onnx
    python control_with_onnx.py dt.onnx data/district/prepared/test

`Controller` needs only NumPy and onnxruntime. Below it, rlyard's simulator stands in for the homes.
"""

import json
import os
import sys

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Or onnxruntime reports to Microsoft.

import numpy as np
import onnxruntime


class Controller:
    def __init__(self, file: str, buildings: list[str]) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # The networks are small.
        self.session = onnxruntime.InferenceSession(file, options)
        stored = self.session.get_modelmeta().custom_metadata_map
        self.facts = {key: json.loads(value) for key, value in stored.items()}
        self.shapes = {i.name: (len(buildings), *i.shape[1:]) for i in self.session.get_inputs()}
        self.state = np.zeros(self.shapes.get("state", 0), np.float32)
        self.roles = np.array([self.facts.get("roles", {}).get(name, -1) for name in buildings])
        # For apg, set each battery's capacity and the energy that action 1 asks of it, in kWh.
        self.batteries = np.zeros((len(buildings), 2), np.float32)
        # For apg on whole buildings, set the sizes that facts["inputs"]["equipment"] names.
        self.equipment = np.zeros(self.shapes.get("equipment", 0), np.float32)
        # On a task with an action mask, set which actions are allowed before each step.
        self.masks = np.ones(self.shapes.get("masks", 0), bool)
        self.random = np.random.RandomState(0)

    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        # Any uniform numbers will do for Dreamer. These match the ones that torch draws.
        bits = self.random.randint(2**32, size=self.shapes.get("noise", 0), dtype=np.uint32)
        given = {
            "observations": observations.astype(np.float32),
            "rewards": rewards.astype(np.float32),
            "noise": (bits % 2**24 / 2**24).astype(np.float32),
            "state": self.state,
            "role": self.roles,
            "masks": self.masks,
            "batteries": self.batteries,
            "equipment": self.equipment,
        }
        actions, *state = self.session.run(None, {name: given[name] for name in self.shapes})
        self.state = state[0] if state else self.state
        return actions


if __name__ == "__main__":
    from rlyard.tasks.district.env import DistrictEnv, reward_class
    from rlyard.tasks.district.rules import rules_named
    from rlyard.tasks.district.schema import read_district

    district = read_district(sys.argv[2])
    controller = Controller(sys.argv[1], list(district.buildings))
    conditions = controller.facts["conditions"]
    reward = reward_class(rules_named(conditions["rules"]))(**conditions["reward"])
    with DistrictEnv(district, conditions["rules"], reward=reward) as env:
        sizes = [(each.battery_capacity, each.action_energy) for each in env.context.buildings]
        controller.batteries = np.array(sizes, np.float32)
        for column, fact in enumerate(controller.facts.get("inputs", {}).get("equipment", ())):
            controller.equipment[:, column] = [
                getattr(b, fact["name"]) for b in env.context.buildings
            ]
        columns = [*map(env.context.observation_names.index, controller.facts["observation_names"])]
        observations, rewards = env.reset(), np.zeros(len(district.buildings))
        for _ in range(env.steps):
            observations, rewards, *_ = env.step(controller.act(observations[:, columns], rewards))
        print(json.dumps(env.results()[0]))
