"""Sharing a workspace's results through S3, which is moto's server on loopback."""

import os

import boto3
import pytest
from commands import call
from moto.server import ThreadedMotoServer

from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.workspace import create_workspace

pytestmark = pytest.mark.system


@pytest.fixture
def endpoint(tmp_path, monkeypatch):
    """The address of a server with the empty bucket `shelf`. No real credential is in reach."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    variables = {
        "AWS_ACCESS_KEY_ID": "dummy-key",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    (server := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
    try:
        address = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        boto3.Session().client("s3", endpoint_url=address).create_bucket(Bucket="shelf")
        yield address
    finally:
        server.stop()


def test_a_clone_that_pulls_from_s3_has_nothing_to_retrain(tmp_path, endpoint):
    create_workspace(root := tmp_path / "study", "tiny")
    ParamsEdit(root, {"tasks": ["CartPole-v1"]}).write()
    call(root, "rlyard", "run")
    call(root, "dvc", "remote", "add", "--default", "shelf", "s3://shelf/study")
    call(root, "dvc", "remote", "modify", "shelf", "endpointurl", endpoint)
    call(root, "git", "add", ".")
    author = ("-c", "user.name=rlyard", "-c", "user.email=rlyard@localhost")
    call(root, "git", *author, "commit", "-m", "Run")
    assert "files pushed" in call(root, "dvc", "push")

    call(tmp_path, "git", "clone", root, clone := tmp_path / "clone")
    weights = [file.relative_to(root) for file in root.glob("[!.]*/CartPole-v1/**/*.safetensors")]
    assert weights and not any((clone / file).exists() for file in weights)
    call(clone, "dvc", "pull")
    assert all((clone / file).read_bytes() == (root / file).read_bytes() for file in weights)
    assert "Everything is up to date." in call(clone, "rlyard", "run")
