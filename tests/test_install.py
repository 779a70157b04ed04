"""The package as a user installs it, from its wheel."""

import shutil
from pathlib import Path

import pytest
from commands import call

CHECKOUT = Path(__file__).parents[1]


@pytest.mark.system
@pytest.mark.parametrize("version", ["3.11", "3.12"])
def test_a_workspace_runs_on_the_wheel_and_notices_a_change_to_it(tmp_path, version):
    python = shutil.which(f"python{version}") or pytest.skip(f"python{version} is not on PATH")
    call(CHECKOUT, "uv", "build", "--out-dir", tmp_path / "dist")
    (wheel,) = tmp_path.glob("dist/*.whl")
    call(tmp_path, "uv", "venv", "--python", python, "venv")
    call(tmp_path, "uv", "pip", "install", "--compile-bytecode", "--python", "venv", wheel)
    own = {"bin_folder": tmp_path / "venv/bin"}
    call(tmp_path, "rlyard", "init", "study", "--preset", "tiny", **own)
    assert "[9/9]" in call(tmp_path / "study", "rlyard", "run", **own)
    assert "up to date" in call(tmp_path / "study", "rlyard", "run", **own)

    (model,) = tmp_path.glob("venv/lib/*/site-packages/rlyard/agents/dt/model.py")
    source = model.read_text()
    model.unlink()  # It may be a link into uv's cache.
    model.write_text(source.replace("nn.ReLU()", "nn.GELU()"))
    printed = call(tmp_path / "study", "rlyard", "run", **own)
    assert "✓ train_dt@district-0" in printed and "[3/3]" in printed
