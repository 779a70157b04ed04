"""The package as a user installs it, from its wheel."""

import os
import shutil
from pathlib import Path

import pytest
from commands import LOOPBACK, addresses_in, call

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
    assert "[11/11]" in call(tmp_path / "study", "rlyard", "run", **own)
    assert "up to date" in call(tmp_path / "study", "rlyard", "run", **own)

    (model,) = tmp_path.glob("venv/lib/*/site-packages/rlyard/agents/dt/model.py")
    source = model.read_text()
    model.unlink()  # It may be a link into uv's cache.
    model.write_text(source.replace("nn.ReLU()", "nn.GELU()"))
    printed = call(tmp_path / "study", "rlyard", "run", **own)
    assert "✓ train_dt@district-0" in printed and "[3/3]" in printed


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
    trees = [call(each, "git", "rev-parse", "HEAD^{tree}") for each in (root, tmp_path / "again")]
    assert trees[0] == trees[1] and "up to date" in call(root, "rlyard", "run", **own)
