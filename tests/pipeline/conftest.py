import shutil

import pytest

from rlyard.system.locations import template_folder


@pytest.fixture
def root(tmp_path):
    """Return a folder with a new workspace's params, presets and graph."""
    shutil.copytree(template_folder() / "presets", tmp_path / "presets")
    for name in ("params.yaml", "dvc.yaml"):
        shutil.copy(template_folder() / name, tmp_path)
    return tmp_path
