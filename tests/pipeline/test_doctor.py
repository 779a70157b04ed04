import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from commands import call
from fake_gpus import AMPERE, PASCAL, install_gpus

from rlyard.pipeline.running.doctor import examine


def findings():
    return {each.subject: each for each in examine(None)}


def test_a_server_is_asked_and_its_password_is_not_shown(tmp_path, monkeypatch):
    class Health(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path == "/health" else 404)
            self.end_headers()

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Health) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv(
            "MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{server.server_port}"
        )
        monkeypatch.setenv("PREFECT_API_URL", f"http://127.0.0.1:{server.server_port}/wrong")
        found = findings()
        server.shutdown()
    assert found["MLflow"].state.endswith(" answers") and not found["MLflow"].remedy
    assert "404" in found["Prefect"].state and "PREFECT_API_URL" in found["Prefect"].remedy
    printed = call(tmp_path, "rlyard", "doctor", code=1)
    assert "Start it, or unset MLFLOW_TRACKING_URI." in printed and "secret" not in printed


def test_little_room_and_missing_environments_are_named(tmp_path, monkeypatch):
    monkeypatch.setenv("RLYARD_CACHE", str(tmp_path / "not yet"))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=64e6))
    found = findings()
    assert "--shm-size" in found["shared memory"].remedy and "RLYARD_CACHE" in found["cache"].remedy
    assert "rlyard python tf-agents" in found["env tf-agents"].state


@pytest.mark.parametrize(
    ("built_for", "works", "remedy"),
    [("12.8", True, ""), ("13.0", False, "Upgrade the driver"), (None, False, "has no CUDA")],
)
def test_a_gpu_that_torch_can_t_use_gets_its_cure(monkeypatch, built_for, works, remedy):
    install_gpus(monkeypatch, AMPERE)
    monkeypatch.setattr("torch.version.cuda", built_for)
    monkeypatch.setattr("torch.cuda.is_available", lambda: works)
    driver = findings()["driver"]
    assert driver.state == "550.54, for CUDA 12.4"
    assert remedy in driver.remedy and bool(driver.remedy) != works


@pytest.mark.parametrize("driver_suits_torch", [True, False])
def test_a_gpu_that_torch_has_no_kernels_for_is_a_problem(monkeypatch, driver_suits_torch):
    install_gpus(monkeypatch, AMPERE, PASCAL)
    monkeypatch.setattr("torch.cuda.is_available", lambda: driver_suits_torch)
    (problem,) = [each for each in examine(None) if "kernels" in each.state]
    assert "GTX 1080" in problem.state and "sm_61" in problem.state and "sm_75" in problem.state
    assert "install a build of torch" in problem.remedy

    install_gpus(monkeypatch, AMPERE)
    assert not [each for each in examine(None) if each.subject.startswith("GPU") and each.remedy]
