"""A saved model works in the caller's process, on MLflow's server and in a new environment."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import requests
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import scoring_server
from released_2 import STORED, TASKS
from served import Caller, as_json, stored_task, training_context

import rlyard
from rlyard.agents import own
from rlyard.system.errors import UserError
from rlyard.tasks.rollout import play
from rlyard.tracking.packaging import save_model

RULE = TASKS / "heat/policies/hourly_rule"  # It has a memory, and needs neither torch nor Numba.
LEARNER = """
import numpy as np
import rlyard.agents.own


class Steady(rlyard.agents.own.Learner):
    remembers = ("steps",)

    def train(self, job): ...
    def load(self, weights): ...

    def reset(self, context):
        self.steps = 0

    def act(self, observations, rewards):
        import steady_level

        self.steps += 1
        return np.full((len(observations), 1), self.steps * steady_level.LEVEL)
"""


def saved(policy, folder):
    save_model(policy, training_context(stored_task(policy.parts[-3])), folder)
    return folder


@pytest.fixture(scope="module")
def rule(tmp_path_factory):
    return saved(RULE, tmp_path_factory.mktemp("rule") / "model")


def test_the_documented_calls_work_beside_the_signature(rule):
    path_before, model = list(sys.path), mlflow.pyfunc.load_model(rule)
    assert model.metadata.get_input_schema().required_input_names() == ["observations"]
    env = stored_task("heat").make_env("validation")
    names, given = list(env.context.observation_names), {"observations": env.reset(), "reset": True}
    expected = play(env, rlyard.load_policy(RULE)).actions
    env.reset()
    for number in range(9):
        np.testing.assert_array_equal(actions := model.predict(given), expected[number])
        step = env.step(actions)
        table = pd.DataFrame(step.observations, columns=names)[names[::-1]]
        whole = {"observations": step.observations, "rewards": step.rewards}
        given = (whole, step.observations, table)[number % 3]
    assert sys.path == path_before
    player = model.unwrap_python_model()._player
    assert type(player).__module__.startswith("rlyard_model_")


def test_a_model_is_small_and_pins_only_what_it_needs(rule):
    assert sum(each.stat().st_size for each in rule.rglob("*") if each.is_file()) < 300_000
    lines = (rule / "requirements.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if line != "-c constraints.txt")
    assert pins["numpy"] == np.__version__ and "mlflow-skinny" in pins
    assert not {"rlyard", "torch", "ray", "dvc", "prefect", "mlflow"} & set(pins)


def test_mlflow_s_server_gives_no_request_a_memory(rule, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())  # The server leaves a variable set.
    model, first = mlflow.pyfunc.load_model(rule), stored_task("heat").make_env("test").reset()
    first[:, model.metadata.metadata["observation_names"].index("indoor_dry_bulb_temperature")] = 29
    scoring_server.init(model)

    def ask(inputs):
        body = json.dumps({"inputs": as_json(inputs)})
        answer = scoring_server.invocations(body, "application/json", model, None)
        return json.loads(answer.response)["predictions"]

    state = ask({"observations": first, "reset": True})["state"]
    for inputs in (first, {"observations": first}):
        with pytest.raises(MlflowException, match="has no state") as refusal:
            ask(inputs)
        assert refusal.value.get_http_status_code() == 400
    assert ask({"observations": first, "state": state})["state"] != state


@pytest.mark.system
def test_two_versions_of_a_user_s_learner_each_run_their_own_code(tmp_path, monkeypatch):
    (code := tmp_path / "code").mkdir()
    monkeypatch.chdir(code)
    (code / "steady.py").write_text(LEARNER)
    own.save_policy(policy := tmp_path / "policy", "steady:Steady", {}, {}, {})
    context = training_context(stored_task("district"))
    for level in ("0.1", "0.25"):
        (code / "steady_level.py").write_text(f"LEVEL = {level}")
        save_model(policy, context, tmp_path / level)
    (code / "steady.py").unlink()
    with pytest.raises(UserError, match=r"can't be served: steady:Steady must be"):
        save_model(policy, context, tmp_path / "without code")
    shutil.rmtree(code)
    monkeypatch.chdir(tmp_path)

    first, second = (mlflow.pyfunc.load_model(tmp_path / level) for level in ("0.1", "0.25"))
    given = {"observations": np.zeros((1, len(context.observation_names)))}
    answer = first.predict(given | {"reset": True, "state": None})
    assert first.predict(given | {"state": answer["state"]})["actions"].item() == 0.2
    assert second.predict(given).item() == 0.25 and "steady" not in sys.modules
    with pytest.raises(ValueError, match="another version"):
        second.predict(given | {"state": answer["state"]})


@contextmanager
def server(model, programs, workers):
    """Run `mlflow models serve` from a folder of programs. Yield a function that posts to it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    options = f"--env-manager local --host 127.0.0.1 --port {port} --workers {workers}".split()
    variables = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    variables["PATH"] = f"{programs}{os.pathsep}{os.defpath}"
    command = [programs / "mlflow", "models", "serve", "-m", model, *options]
    with subprocess.Popen(command, env=variables, cwd=model.parent, start_new_session=True) as own:
        try:
            for _ in range(600):
                assert own.poll() is None
                with suppress(requests.ConnectionError):
                    requests.get(f"{url}/ping", timeout=300)
                    break
                time.sleep(0.5)
            yield lambda inputs: requests.post(f"{url}/invocations", json={"inputs": inputs})
        finally:
            with suppress(ProcessLookupError):
                os.killpg(own.pid, signal.SIGKILL)


@pytest.mark.system
@pytest.mark.parametrize(
    ("name", "workers"), [("district/policies/dt", 2), ("site/policies/mpc", 1)]
)
def test_it_is_served_from_its_own_requirements_and_after_a_restart(name, workers, tmp_path):
    model, programs = saved(TASKS / name, tmp_path / "model"), tmp_path / "env/bin"
    uv = Path(sys.executable).with_name("uv")
    subprocess.run([uv, "venv", "--python", sys.executable, tmp_path / "env"], check=True)
    install = [uv, "pip", "install", "-q", "--python", programs / "python"]
    subprocess.run([*install, "-r", model / "requirements.txt"], check=True, cwd=tmp_path)
    assert not list(tmp_path.glob("env/lib/*/site-packages/*rlyard*"))
    env, asked = stored_task(Path(name).parts[0]).make_env("validation"), []

    with server(model, programs, workers) as post:

        def ask(request):
            asked.append((request, answer := post(request)))
            assert answer.status_code == 200, answer.text[-500:]
            assert post(request).text == answer.text
            return answer.json()["predictions"]

        expected = play(env, rlyard.load_policy(TASKS / name)).actions
        np.testing.assert_allclose(play(env, Caller(ask)).actions, expected, atol=2e-5)
        request, answer = asked[5]
        names = env.context.observation_names
        charge = next(each for each in names if each in ("charge", "electrical_storage_soc"))
        for value, message in ((None, "must be a finite number"), (55, "must be from 0 to 1")):
            bad = as_json(request)
            bad["observations"][0][names.index(charge)] = value
            refusal = post(bad)
            assert refusal.status_code == 400 and f"{charge} {message}" in refusal.json()["message"]
        assert post(request["observations"]).status_code == 400
    if workers > 1:
        with server(model, programs, 1) as post:
            assert post(request).text == answer.text


@pytest.mark.system
@pytest.mark.parametrize(
    "name",
    [
        *(f"district/policies/{each}" for each in ("apg", "mpc", "mappo", "dreamer_3", "cem")),
        *("heat/policies/mbmpo", "site/policies/apg", "discrete/policies/ppo"),
    ],
)
def test_the_carried_code_is_all_that_an_episode_needs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(STORED / "code")
    model = mlflow.pyfunc.load_model(saved(TASKS / name, tmp_path / "model"))
    shutil.rmtree(tmp_path / "model")
    env = stored_task(Path(name).parts[0]).make_env("test")
    served = play(env, Caller(lambda request: model.predict({"state": None} | request))).actions
    expected = play(env, rlyard.load_policy(TASKS / name)).actions
    np.testing.assert_allclose(served, expected, atol=2e-5)
