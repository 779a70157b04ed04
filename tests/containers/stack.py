"""The Compose stack of a checkout, on free ports and under a name of its own."""

import json
import os
import uuid
from contextlib import contextmanager
from unittest.mock import patch

import httpx
from commands import call
from engine import eventually, free_port, inspect
from images import POSTGRES, PREFIX
from mlflow import MlflowClient

ENDED = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")


class Stack:
    def __init__(self, root, official_bases):
        self.root = root
        own = {"COMPOSE_PROJECT_NAME": f"{PREFIX}-{uuid.uuid4().hex[:6]}", "RLYARD_IMAGE": PREFIX}
        own |= {"PREFECT_PORT": free_port(), "MLFLOW_PORT": free_port(), "RLYARD_DEVICE": "cpu"}
        own |= {} if official_bases else {"POSTGRES_IMAGE": POSTGRES}
        (root / ".env").write_text("".join(f"{name}={value}\n" for name, value in own.items()))
        call(root, "make", ".env")
        self.variables = dict(line.split("=") for line in (root / ".env").read_text().split())
        self.prefect_address = f"http://127.0.0.1:{own['PREFECT_PORT']}"
        self.mlflow_address = f"http://127.0.0.1:{own['MLFLOW_PORT']}"
        self.prefect_login = tuple(self.variables["PREFECT_API_AUTH_STRING"].split(":"))
        self.mlflow_login = ("rlyard", self.variables["MLFLOW_TRACKING_PASSWORD"])

    def compose(self, *arguments, code=0):
        return call(self.root, "docker", "compose", "--ansi", "never", *arguments, code=code)

    def up(self, *services, profile=None):
        self.compose(*(["--profile", profile] if profile else []), "up", "--wait", *services)

    def down(self, *options):
        self.compose("--profile", "*", "down", *options)

    def containers(self, *services):
        names = self.compose("--profile", "*", "ps", "--all", "--quiet", *services).split()
        return list(map(inspect, names))

    def clients_variables(self):
        """Return the variables with which a program on this machine uses the two servers."""
        return {
            "PREFECT_API_URL": f"{self.prefect_address}/api",
            "PREFECT_API_AUTH_STRING": self.variables["PREFECT_API_AUTH_STRING"],
            "MLFLOW_TRACKING_URI": self.mlflow_address,
            "MLFLOW_TRACKING_USERNAME": self.mlflow_login[0],
            "MLFLOW_TRACKING_PASSWORD": self.mlflow_login[1],
        }

    @contextmanager
    def mlflow(self):
        with patch.dict(os.environ, self.clients_variables()):
            yield MlflowClient(self.mlflow_address)

    def mlflow_runs(self):
        """Return the runs of all experiments, from the oldest."""
        with self.mlflow() as client:
            experiments = [each.experiment_id for each in client.search_experiments()]
            return client.search_runs(experiments, order_by=["start_time ASC"])

    def ask(self, path, method="POST", **body):
        """Return the answer of Prefect's API."""
        address, login = f"{self.prefect_address}/api/{path}", self.prefect_login
        answer = httpx.request(method, address, json=body, auth=login, trust_env=False, timeout=60)
        return answer.raise_for_status().json() if answer.content else None

    def deployment(self, name):
        return self.ask(f"deployments/name/rlyard/{name}", "GET")

    def trigger(self, name="on-demand", **parameters):
        path = f"deployments/{self.deployment(name)['id']}/create_flow_run"
        return self.ask(path, parameters=parameters)["id"]

    def ending_of(self, run):
        """Wait for a flow run to end, and return its state."""

        def ended():
            try:
                state = self.ask(f"flow_runs/{run}", "GET")["state"]
            except httpx.HTTPError:  # The server is coming back after a fault.
                return None
            return state if state["type"] in ENDED else None

        return eventually(ended)

    def gpu_requests(self, *options):
        """Return what each service would ask the engine for, on a machine with a GPU."""
        with patch.dict(os.environ, RLYARD_DEVICE="gpu"):
            services = json.loads(self.compose(*options, "config", "--format", "json"))["services"]
        resources = {name: s.get("deploy", {}).get("resources", {}) for name, s in services.items()}
        return {name: r.get("reservations", {}).get("devices") for name, r in resources.items()}


@contextmanager
def removed_afterwards(stack):
    try:
        yield stack
    finally:
        (stack.root.parent / "stack.log").write_text(stack.compose("--profile", "*", "logs"))
        stack.down("--volumes", "--timeout", "1")
