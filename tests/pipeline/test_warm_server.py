"""A fork of the warm server runs a script as a new Python would."""

import os
import time

import psutil
import pytest
from commands import assert_all_ended

from rlyard.pipeline.running.warm_server import WarmServer

SCRIPT = """
import atexit, os, subprocess, sys, numpy, slow
log = open("unclosed.txt", "w")
log.write("kept")
atexit.register(print, "handler")
child = subprocess.Popen(["sleep", "600"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(slow.VERSION, slow.PID == os.getpid(), os.environ["OWN"], sys.argv[1], sep="\\n")
print(numpy.random.rand(), child.pid, sep="\\n")
sys.exit(3)
"""


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "slow.py").write_text("import os\nVERSION, PID = 1, os.getpid()")
    time.sleep(0.1)  # A file that is as new as the server counts as changed.
    variables = os.environ | {"PYTHONPATH": str(tmp_path)}
    yield (own := WarmServer(["numpy.random", "slow"], variables, tmp_path / "log"))
    own.close()


def run(server):
    with server.start(["script.py", "argument"], {"OWN": "variable"}) as process:
        *lines, draw, child, last = process.stdout.read().split()
        assert (process.wait(), last) == (3, "handler")
        left_behind = psutil.Process(int(child))
    assert_all_ended([left_behind])
    return lines, draw


def test_forks_share_the_imports_but_not_their_luck(server, tmp_path):
    _, first = run(server)
    (tmp_path / "linked.py").hardlink_to(tmp_path / "slow.py")  # As uv does. It is no edit.
    lines, second = run(server)
    assert lines == ["1", "False", "variable", "argument"] and first != second
    assert (tmp_path / "unclosed.txt").read_text() == "kept"


def test_a_module_that_was_edited_since_its_import_is_imported_again(server, tmp_path):
    run(server)
    (tmp_path / "slow.py").write_text("import os\nVERSION, PID = 22, os.getpid()")
    assert run(server)[0] == ["22", "True", "variable", "argument"]


def test_a_server_whose_imports_fail_starts_nothing(tmp_path):
    server = WarmServer(["no_such_module"], os.environ, tmp_path / "log")
    assert server.start(["script.py"], {}) is None
    server.close()
