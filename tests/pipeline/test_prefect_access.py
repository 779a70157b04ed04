"""The Prefect servers that rlyard starts answer their owner alone."""

import json
import os
import re
import shutil
import stat
from unittest.mock import patch

import httpx
import psutil
import pytest
from commands import call, started, wait_until
from playwright.sync_api import expect, sync_playwright
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from rlyard.pipeline.running import prefect_access
from rlyard.pipeline.running.prefect_server import prefect_server
from rlyard.pipeline.workspace import create_workspace

ELSEWHERE = {"Origin": "https://elsewhere.example", "Access-Control-Request-Method": "POST"}
CALL_THE_FLOW_DIRECTLY = """
import httpx, prefect
from flows.pipeline import pipeline

with prefect.get_client(sync_client=True) as client:
    stranger = httpx.get(f"{client.api_url}hello", headers={"Origin": "null"}, trust_env=False)
    granted = "access-control-allow-origin" in stranger.headers
    print("answers", client.hello().status_code, stranger.status_code, granted)
"""


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def assert_closed(api, password):
    login = tuple(password.split(":"))
    with httpx.Client(base_url=api, trust_env=False) as client:
        assert client.post("/deployments/filter").status_code == 401
        assert client.post("/deployments/filter", auth=("rlyard", "guess")).status_code == 401
        own = client.post("/deployments/filter", auth=login, headers=ELSEWHERE)
        assert own.status_code == 200
        for answer in (own, client.options("/deployments/filter", headers=ELSEWHERE)):
            assert "access-control-allow-origin" not in answer.headers
    for path in ("events/in", "events/out", "logs/out"):
        address = f"{api.replace('http', 'ws')}/{path}"
        with pytest.raises(InvalidStatus):
            connect(address, proxy=None)
        with connect(address, subprotocols=["prefect"], proxy=None) as socket:
            socket.send(json.dumps({"type": "auth", "token": None}))
            with pytest.raises(ConnectionClosed, match="1008"):
                socket.recv(60)
    with connect(address, subprotocols=["prefect"], proxy=None) as socket:
        socket.send(json.dumps({"type": "auth", "token": password}))
        assert json.loads(socket.recv(60)) == {"type": "auth_success"}


def test_the_stored_password_is_kept_until_others_could_read_it(tmp_path):
    (tmp_path / prefect_access.HOME).mkdir(parents=True)
    (database := tmp_path / prefect_access.HOME / "prefect.db").touch(0o644)
    assert mode_of(prefect_access.make_private_home(tmp_path)) == 0o700
    first, file = prefect_access.stored_password(tmp_path), tmp_path / prefect_access.PASSWORD
    assert prefect_access.stored_password(tmp_path) == first and len(first) > 40
    file.chmod(0o644)
    assert prefect_access.stored_password(tmp_path) != first
    assert mode_of(file) == mode_of(database) == 0o600


@pytest.mark.system
def test_the_server_of_a_run_answers_that_run_alone(tmp_path):
    with patch.dict(os.environ):
        with prefect_server(tmp_path) as wait:
            wait()
            password = os.environ["PREFECT_API_AUTH_STRING"]
            assert_closed(os.environ["PREFECT_API_URL"], password)
        assert "PREFECT_API_AUTH_STRING" not in os.environ
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert not [file for file in files if password.encode() in file.read_bytes()]
    assert mode_of(tmp_path / ".rlyard/prefect/prefect.db") == 0o600


@pytest.mark.system
def test_so_does_the_server_that_prefect_starts_for_a_direct_call(tmp_path, monkeypatch):
    create_workspace(root := tmp_path / "study")
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect"))
    monkeypatch.setenv("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "300")
    assert "answers 200 401 False" in call(root, "python", "-c", CALL_THE_FLOW_DIRECTLY)


@pytest.mark.system
def test_serve_is_closed_to_others_and_opens_with_one_link(tmp_path, monkeypatch):
    program = os.environ.get("CHROMIUM") or shutil.which("chromium") or pytest.skip("no chromium")
    create_workspace(root := tmp_path / "study", "tiny")
    with started(root, "rlyard", "serve", "--port", "0") as serve:
        wait_until(lambda: "or paste" in serve.printed(), serve)
        address = re.search(r"http://[\d.:]+", serve.printed())[0]
        password = (root / ".rlyard/prefect/password").read_text().strip()
        assert_closed(f"{address}/api", password)
        family = psutil.Process(serve.pid).children(recursive=True)
        assert password not in repr([serve.printed(), *(each.cmdline() for each in family)])

        with sync_playwright() as playwright:
            offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
            browser = playwright.chromium.launch(executable_path=program, args=offline)
            expect.set_options(timeout=60_000)
            stranger, owner = browser.new_page(), browser.new_page()
            stranger.goto(address)
            expect(stranger.locator("input[type=password]")).to_be_visible()
            owner.goto(re.search(r"file://\S+", serve.printed())[0], wait_until="commit")
            owner.get_by_role("link", name="Deployments").first.click(timeout=60_000)
            expect(owner.get_by_text("on-demand").first).to_be_visible()
            assert password not in owner.url
            for name, page in {"stranger": stranger, "owner": owner}.items():
                page.screenshot(path=tmp_path / f"{name}.png")
            stranger.locator("input[type=password]").fill(password)
            stranger.keyboard.press("Enter")
            expect(stranger.get_by_role("link", name="Deployments").first).to_be_visible()
            browser.close()

        monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect"))
        monkeypatch.setenv("PREFECT_API_URL", f"{address}/api")
        assert "needs its password" in call(root, "rlyard", "run", code=2)
        monkeypatch.setenv("PREFECT_API_AUTH_STRING", password)
        command = ["prefect", "deployment", "run", "rlyard/on-demand", "--watch"]
        call(root, *command, "--param", 'stages=["configure"]')
        assert (root / "data/_settings").is_dir()
    files = (file for file in root.rglob("*") if file.is_file())
    holders = {file.name: mode_of(file) for file in files if password.encode() in file.read_bytes()}
    assert holders == {"password": 0o600, "sign-in.html": 0o600}
    assert ".rlyard" not in call(root, "git", "status", "--short")
