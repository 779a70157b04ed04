"""Logs on a web server: their versions, and the secrets in their addresses."""

import os

import pytest
from log_server import log_server

from rlyard.data.logs.config import LogsConfig
from rlyard.data.logs.importing import import_logs
from rlyard.data.remote import versions
from rlyard.system.errors import UserError

LOG = b"obs,action,reward\n1,0.5,1\n2,0.5,2\n"
PASSWORD, SIGNATURE = "hunter/2@ +%41", "X-Amz-Credential=hunter%2F2020&X-Amz-Signature=a%2Bb%3D"


def test_a_version_follows_the_content_and_nothing_else(tmp_path):
    with log_server(LOG) as server:
        first = versions(address := f"http://{server.host}/log.csv")
        server.content = LOG.replace(b",2\n", b",7\n")
        assert versions(address).keys() == first.keys() and versions(address) != first
        server.content = LOG
        assert versions(address) == first
    with pytest.raises(UserError, match="can't be read: Cannot connect"):
        versions(address)

    (file := tmp_path / "log.csv").write_bytes(LOG)
    first = versions(f"file://{tmp_path}")
    os.utime(file, (0, 0))
    assert versions(f"file://{tmp_path}") == first
    file.write_bytes(LOG.replace(b",2\n", b",7\n"))
    os.utime(file, (0, 0))
    assert versions(f"file://{tmp_path}") != first


@pytest.mark.parametrize(
    ("address", "demands"),
    [
        ("http://me:$LOG_PASSWORD@{}/log.csv", {"login": f"me:{PASSWORD}"}),
        ("http://me:hunter%2F2@{}/log.csv", {"login": "me:hunter/2"}),
        ("http://me@work.org:hunter/2@@{}/log.csv", {"login": "me@work.org:hunter/2@"}),
        ("http://hunter2@{}/log.csv", {"login": "hunter2:"}),
        ("http://{}/log.csv?$LOG_QUERY", {"query": SIGNATURE}),
        ("http://{}/log.csv?" + SIGNATURE, {"query": SIGNATURE}),
        ("http://{}/log.csv?v=1&token=$LOG_TOKEN", {"query": "v=1&token=hunter%2B2"}),
        ("http://{}/$LOG_TOKEN/log.csv", {}),
    ],
)
def test_a_secret_reaches_the_server_and_nothing_else(monkeypatch, address, demands):
    monkeypatch.setenv("LOG_PASSWORD", PASSWORD)
    monkeypatch.setenv("LOG_QUERY", SIGNATURE)
    monkeypatch.setenv("LOG_TOKEN", "hunter+2")

    def failure():
        with pytest.raises(UserError) as caught:
            import_logs(LogsConfig(files=[address]))
        assert "hunter" not in str(caught.value)
        return str(caught.value)

    with log_server(LOG, **demands) as server:
        address = address.format(server.host)
        (episode,) = import_logs(LogsConfig(files=[address])).episodes
        assert (episode.rewards.tolist(), episode.source) == ([1, 2], "log.csv")
        assert "hunter" not in str(versions(address))
        server.content = LOG + b"x,0,0\n"
        assert server.host in failure() and "row 4" in failure()
        server.login = "someone:else"
        assert "the server answers 401" in failure()
    assert "Cannot connect" in failure()


def test_an_unset_variable_is_named():
    with log_server(LOG) as server, pytest.raises(UserError, match="export NO_SUCH_PASSWORD="):
        versions(f"http://me:$NO_SUCH_PASSWORD@{server.host}/log.csv")
