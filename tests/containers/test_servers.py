"""The stack's three servers. These tests need only the small image, so CI runs them."""

import stat

import httpx
import pytest
from commands import call
from engine import inspect

ALL_GPUS = [{"driver": "nvidia", "count": -1, "capabilities": ["gpu"]}]


@pytest.fixture(scope="module")
def servers(stack):
    stack.up("prefect", "mlflow")
    return stack


def status(address, login=None, method="GET", **headers):
    return httpx.request(method, address, auth=login, headers=headers, trust_env=False).status_code


def test_the_servers_image_is_small(servers_image):
    assert inspect(servers_image)["Size"] < 1.3e9


def test_passwords_are_private_and_are_never_replaced(stack):
    before = (file := stack.root / ".env").read_text()
    assert "nothing" in call(stack.root, "make", ".env")
    assert file.read_text() == before and stat.S_IMODE(file.stat().st_mode) == 0o600


def test_only_what_trains_asks_for_gpus(stack):
    servers = dict.fromkeys(["postgres", "prefect", "mlflow"])
    assert stack.gpu_requests() == servers | {"worker": ALL_GPUS}
    cluster = {"cluster-worker": None, "head": None, "node": ALL_GPUS}
    assert stack.gpu_requests("--profile", "cluster") == servers | cluster


def test_each_server_asks_for_its_password(servers):
    search = f"{servers.mlflow_address}/api/2.0/mlflow/experiments/search?max_results=1"
    files = f"{servers.mlflow_address}/api/2.0/mlflow-artifacts/artifacts"
    hello = f"{servers.prefect_address}/api/hello"
    logins = {search: servers.mlflow_login, files: servers.mlflow_login}
    for address, login in (logins | {hello: servers.prefect_login}).items():
        assert status(address) == status(address, ("rlyard", "a wrong password")) == 401
        assert status(address, login) == 200
    ask = "PGPASSWORD=wrong psql --host postgres --username rlyard --dbname mlflow --command ''"
    refusal = servers.compose("exec", "-T", "postgres", "sh", "-c", ask, code=2)
    assert "password authentication failed" in refusal


def test_only_the_two_uis_are_published_and_only_on_loopback(servers):
    published = [
        (port, each["HostIp"])
        for container in servers.containers()
        for port, bindings in container["NetworkSettings"]["Ports"].items()
        for each in bindings or ()
    ]
    assert sorted(published) == [("4200/tcp", "127.0.0.1"), ("5000/tcp", "127.0.0.1")]


def test_the_servers_keep_what_they_are_given_and_log_no_password(servers):
    with servers.mlflow() as client:
        run = client.create_run(client.create_experiment("trial")).info.run_id
        client.log_text(run, "kept", "note.txt")
        assert [each.path for each in client.list_artifacts(run)] == ["note.txt"]
    servers.ask("flows/", name="trial")
    assert [each["name"] for each in servers.ask("flows/filter")] == ["trial"]
    logs = servers.compose("logs")
    passwords = [servers.variables["POSTGRES_PASSWORD"], servers.mlflow_login[1]]
    assert not [each for each in (*passwords, servers.prefect_login[1]) if each in logs]
