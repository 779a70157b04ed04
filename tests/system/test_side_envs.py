import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from rlyard.system.errors import UserError
from rlyard.system.files import write_text
from rlyard.system.side_envs import SideProcess, side_python


@pytest.fixture
def definition(tmp_path, monkeypatch):
    (tmp_path / "dvc.yaml").touch()
    (tmp_path / "stages").mkdir()
    write_text(tmp_path / "envs/small/lock.txt", "six==1.16.0\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RLYARD_CACHE", str(tmp_path / "cache"))
    return tmp_path / "envs/small"


def test_two_callers_share_one_build_and_extras_make_another(definition, caplog):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(side_python, ["small"] * 2)
    assert first == second
    assert caplog.text.count("Building the side environment") == 1
    (definition / "extra.txt").write_text("# Mine.\niniconfig\n")
    both = [side_python("small"), "-c", "import six, iniconfig"]
    assert subprocess.run(both).returncode == 0
    assert subprocess.run([first, *both[1:]], capture_output=True).returncode == 1


def test_a_build_loads_no_package_that_a_stage_would_record(definition):
    program = """
import sys
from rlyard.system.side_envs import is_built, side_python
assert not is_built("small")
before = set(sys.modules)
side_python("small")
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "Building" in done.stderr and (done.returncode, done.stdout.strip()) == (0, "")


def test_the_cuda_lock_is_used_when_asked_for(definition, monkeypatch):
    (definition / "lock-cuda.txt").write_text("iniconfig==2.0.0\n")
    for choice, code in (("0", 1), ("1", 0)):
        monkeypatch.setenv("RLYARD_CUDA", choice)
        done = subprocess.run([side_python("small"), "-c", "import iniconfig"], capture_output=True)
        assert done.returncode == code


def test_a_failed_build_is_named_and_not_kept(definition):
    (definition / "lock.txt").write_text("six===not a version\n")
    for _ in range(2):
        with pytest.raises(UserError, match="Could not build the side environment small"):
            side_python("small")


def test_a_crash_in_the_side_process_shows_its_cause(definition):
    (definition / "worker.py").write_text("raise SystemExit('out of luck')")
    process = SideProcess("small", definition / "worker.py")
    with pytest.raises(RuntimeError, match="out of luck"):
        process.call("anything")
    process.close()
