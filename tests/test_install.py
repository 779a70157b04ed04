"""The package as a user installs it, from its wheel."""

import json
import os
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
from commands import LOOPBACK, addresses_in, call
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

CHECKOUT = Path(__file__).parents[1]
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
ALLOWED = {
    canonicalize_name(requirement.name): requirement.specifier
    for requirement in map(Requirement, PROJECT["dependencies"])
}
IMPORT_THE_LIBRARY = """
import importlib, pathlib, rlyard
from rlyard.system.privacy import turn_off_analytics

turn_off_analytics()
package = pathlib.Path(rlyard.__file__).parent
for file in sorted(package.rglob("[a-z]*.py")):
    parts = file.relative_to(package).with_suffix("").parts
    in_side_environments = {"tf", "tf_agents", "real_worker", "beside_citylearn", "side_worker"}
    if not in_side_environments & set(parts) and parts[0] != "_template":
        print(importlib.import_module(".".join(["rlyard", *parts])).__name__)
"""


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("minari", "0.5.3"),  # It has no jpeg_encoding.
        ("onnxscript", "0.7.1"),  # It can't export APG's product with a scalar.
        ("torch", "2.13.0"),  # These two need a C compiler on CUDA.
        ("torch", "2.14.1"),
        ("typer", "0.17.5"),  # With a recent click, it lets a missing argument through.
    ],
)
def test_a_version_that_is_known_to_fail_is_not_allowed(name, version):
    assert version not in ALLOWED[name]


def test_the_lock_holds_an_allowed_version_of_each_dependency():
    lines = (CHECKOUT / "envs/core/lock.txt").read_text().splitlines()
    pins = [line.partition(" ;")[0].split("==") for line in lines]
    assert ALLOWED.keys() <= {name for name, _ in pins}
    assert not [name for name, version in pins if name in ALLOWED and version not in ALLOWED[name]]


@pytest.mark.system
def test_the_lowest_allowed_versions_run_the_pipeline(tmp_path):
    own, root = {"bin_folder": tmp_path / "venv/bin"}, tmp_path / "study"
    call(CHECKOUT, "uv", "build", "--wheel", "--out-dir", tmp_path / "dist")
    call(tmp_path, "uv", "venv", "--python", sys.executable, "venv")
    # To uv a wheel's dependencies are indirect, so they are named again as direct ones.
    lowest = ["--resolution", "lowest-direct", *PROJECT["dependencies"]]
    call(
        tmp_path, "uv", "pip", "install", "--python", "venv", *lowest, *tmp_path.glob("dist/*.whl")
    )

    listed = call(tmp_path, "uv", "pip", "list", "--quiet", "--python", "venv", "--format", "json")
    installed = {canonicalize_name(each["name"]): each["version"] for each in json.loads(listed)}
    floors = {
        name: Version(bound.version)
        for name, bounds in ALLOWED.items()
        for bound in bounds
        if bound.operator == ">="
    }
    assert floors == {name: Version(installed[name]) for name in ALLOWED}

    imported = call(tmp_path, "python", "-c", IMPORT_THE_LIBRARY, **own).split()
    assert {"rlyard.agents.mbmpo.training", "rlyard.agents.marl.rllib.algorithm"} <= set(imported)
    call(tmp_path, "rlyard", "init", "study", "--preset", "tiny", **own)
    assert "✓ report" in call(root, "rlyard", "run", **own)
    assert not list(root.glob("mlruns/journals/*")) and (root / "mlruns/mlflow.db").exists()
    call(root, "rlyard", "export", "dt", **own)
    assert (root / "dt.onnx").stat().st_size
    assert "Missing argument" in call(root, "rlyard", "export", code=2, **own)

    # The tiny preset trains one learner. These tests export each of the others too.
    call(tmp_path, "uv", "pip", "install", "--python", "venv", "pytest", "hypothesis")
    call(CHECKOUT, "pytest", "tests/agents/test_exporting.py", **own)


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
    assert "[8/8]" in call(tmp_path / "study", "rlyard", "run", **own)
    assert "up to date" in call(tmp_path / "study", "rlyard", "run", **own)

    (model,) = tmp_path.glob("venv/lib/*/site-packages/rlyard/agents/dt/model.py")
    source = model.read_text()
    model.unlink()  # It may be a link into uv's cache.
    model.write_text(source.replace("std=0.02", "std=0.03"))
    printed = call(tmp_path / "study", "rlyard", "run", **own)
    assert "✓ train_dt@district-0" in printed and "[4/4]" in printed


@pytest.mark.system
@pytest.mark.skipif(not shutil.which("strace") or os.geteuid(), reason="needs strace, and root")
def test_plain_pip_s_install_runs_smoke_on_loopback_alone(tmp_path):
    call(CHECKOUT, "uv", "build", "--wheel", "--out-dir", tmp_path / "dist")
    call(tmp_path, "python", "-m", "venv", "venv")
    own, root = {"bin_folder": tmp_path / "venv/bin"}, tmp_path / "study"
    call(tmp_path, "pip", "install", *tmp_path.glob("dist/*.whl"), **own)
    call(tmp_path, "rlyard", "init", "study", "--preset", "smoke", **own)
    call(root, "rlyard", "run", "prepare", **own)
    for name in ("citylearn-2022", "tf-agents"):
        call(root, "rlyard", "python", name, "-V", **own)
    trace = "strace -f --seccomp-bpf -e trace=connect,sendto,sendmsg,sendmmsg -o ../trace"
    offline = ["unshare", "--net", "sh", "-c", f"ip link set lo up && {trace} rlyard run"]
    assert "✓ report" in call(root, *offline, **own)
    assert addresses_in(tmp_path / "trace") <= LOOPBACK

    # The last commit, which must be the same code for nothing to be stale.
    call(
        tmp_path,
        "pip",
        "install",
        "--force-reinstall",
        "--no-deps",
        f"git+file://{CHECKOUT}",
        **own,
    )
    call(tmp_path, "rlyard", "init", "again", "--preset", "smoke", **own)
    first, again = (
        set(call(each, "git", "ls-tree", "-r", "HEAD").splitlines())
        for each in (root, tmp_path / "again")
    )
    assert {line.split()[-1] for line in first ^ again} == {"workspace.json"}  # It has the name.
    assert "up to date" in call(root, "rlyard", "run", **own)
