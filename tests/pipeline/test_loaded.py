"""The record of what a process really loaded, and the changes that make it out of date."""

import base64
import hashlib
import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import h5py
import pytest

from rlyard.pipeline.loaded.present import Present
from rlyard.pipeline.loaded.record import Loaded
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.errors import UserError
from rlyard.system.plugins import import_own, local_source

pytestmark = pytest.mark.xdist_group("loaded")

CONTROLLER = """
import importlib, importlib.metadata, os, sqlite3, tempfile
from pathlib import Path
import h5py
import helper, installed, editable
from rlyard.tasks.netdefence import network

def make():
    importlib.import_module("la" + "te")
    Path("inputs/gains.csv").read_text()
    Path("../beside.txt").read_text()
    h5py.File(os.path.join("inputs", "table" + ".h5")).close()  # Python doesn't see this read,
    h5py.File("weights/net.h5").close()  # nor these.
    h5py.File(Path("data") / f"{2026}.h5").close()
    os.listdir("days")
    os.environ.get("WIND"), os.environ.get("PLANT_PASSWORD"), os.environ.get("OMP_NUM_THREADS")
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    importlib.metadata.version("numpy")  # It looks through all of Python's path.
    try:
        open("override.json")
    except OSError:
        pass
    with open("run.txt", "a") as log:
        log.write("A line.")
    Path("run.txt").read_text()
    Path("runs", "mine.csv").write_text("1")
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "state").write_text("1")
        Path(scratch, "state").read_text()
    Path("inputs/notes.txt~").read_text()
"""
# It answers each line with the changes since its record. The packages are seen afresh each time.
PROCESS = """
import json, sys
from pathlib import Path
from rlyard.pipeline.loaded.present import Present
from rlyard.pipeline.loaded.recorder import Recorder
from rlyard.system import file_notes, plugins

file_notes.start_noting(notes := file_notes.begin_notes(Path(".rlyard/notes")), sys.modules)
make = plugins.import_factory("models:make")
make()
file_notes.note_named_files({"model": {"folder": "../scene/"}, "size": 3, "scratch": "/"})
with file_notes.unnoted():
    record = (recorder := Recorder(notes, Path())).record()
    covered = Recorder(notes, Path(), ["controllers"]).record()
print(covered.model_dump_json(), flush=True)
print(record.model_dump_json(), flush=True)
for line in sys.stdin:
    exec(line)
    with file_notes.unnoted():
        print(json.dumps([[*Present(Path()).changes(record)], recorder.edits()]), flush=True)
"""


def install(site, version, code="GAIN = 1\n"):
    """Install a package as pip does, in place of any earlier version."""
    for earlier in site.glob("installed*"):
        shutil.rmtree(earlier)
    (site / "installed").mkdir(parents=True)
    (site / "installed/__init__.py").write_text(code)
    digest = base64.urlsafe_b64encode(hashlib.sha256(code.encode()).digest()).decode().rstrip("=")
    (metadata := site / f"installed-{version}.dist-info").mkdir()
    (metadata / "RECORD").write_text(f"installed/__init__.py,sha256={digest},{len(code)}\n")


class Process:
    def __init__(self, folder, controller=CONTROLLER):
        create_workspace(root := folder / "study")
        self.root, self.site = root, folder / "site"
        for name in (
            "data/_settings/district/x",
            "data/district/x",
            "days/1.csv",
            "helper.py",
            "inputs/gains.csv",
        ):
            self.write(name, "1")
        for name in (
            "runs/other.csv",
            "controllers/late.py",
            "controllers/unused.py",
            "inputs/notes.txt~",
        ):
            self.write(name, "1")
        for name in ("../beside.txt", "../source/editable/__init__.py", "../source/editable/a.xml"):
            self.write(name, "1")
        self.write("../scene/arm.xml", "1")
        self.write("controllers/models.py", controller)
        for name in ("inputs/table.h5", "weights/net.h5", "data/2026.h5"):
            (root / name).parent.mkdir(exist_ok=True)
            h5py.File(root / name, "w").close()
        install(self.site, "1.0")
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", PROCESS],
            cwd=root,
            env=os.environ | {"PYTHONPATH": f"{self.site}:{folder / 'source'}"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.beside_controllers = json.loads(self._process.stdout.readline())
        self.record = json.loads(self._process.stdout.readline())

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def ask(self, code=""):
        """Return the changes since the record, and the edits that the recorder has seen."""
        print(code, file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def changes_after(self, name, text):
        """Return the changes while the file has this text, or is missing if that is None."""
        path = self.root / name
        original = path.read_bytes() if path.exists() else None
        path.unlink() if text is None else self.write(name, text)
        changes = self.ask()[0]
        path.unlink() if original is None else path.write_bytes(original)
        return changes

    def close(self):
        self._process.communicate()


@pytest.fixture(scope="module")
def process(tmp_path_factory):
    yield (own := Process(tmp_path_factory.mktemp("loaded")))
    own.close()


def test_a_variable_that_the_code_reads_counts_unless_it_is_a_secret(process, monkeypatch):
    record = Loaded(variables=process.record["variables"])
    assert record.variables.keys() == {"WIND", "SDL_VIDEODRIVER"}
    monkeypatch.delenv("RLYARD_GIVEN_VARIABLES", raising=False)
    assert Present(process.root).matches(record)  # What the code sets for itself is no change.
    monkeypatch.setenv("WIND", "strong")
    assert [*Present(process.root).changes(record)] == ["the environment variable WIND has changed"]


@pytest.mark.parametrize(
    ("file", "text", "change"),
    [
        ("controllers/models.py", "2", "controllers/models.py has changed"),
        ("helper.py", "2", "helper.py has changed"),
        ("controllers/late.py", "2", "controllers/late.py has changed"),
        ("inputs/gains.csv", "2", "inputs/gains.csv has changed"),
        ("inputs/gains.csv", None, "inputs/gains.csv is missing"),
        ("inputs/table.h5", "2", "inputs/table.h5 has changed"),
        ("inputs/more.h5", "2", "files were added to or removed from inputs/"),
        ("weights/net.h5", "2", "weights/net.h5 has changed"),
        ("data/2026.h5", "2", "data/2026.h5 has changed"),
        ("days/2.csv", "2", "files were added to or removed from days/"),
        ("override.json", "{}", "override.json is new"),
        ("../scene/arm.xml", "2", "scene/arm.xml has changed"),
        ("../beside.txt", "2", "beside.txt has changed"),
        ("../source/editable/__init__.py", "2", "editable/__init__.py has changed"),
        ("../source/editable/a.xml", "2", "editable/a.xml has changed"),
        ("../site/installed/__init__.py", "GAIN = 2\n", "the package installed have changed"),
        ("../site/helper.py", "2", "the module helper is no longer found in the same place"),
    ],
)
def test_a_change_to_what_was_loaded_is_named_until_it_is_undone(process, file, text, change):
    assert [each for each in process.changes_after(file, text) if each.endswith(change)]
    assert not process.ask()[0]


@pytest.mark.parametrize(
    "file",
    [
        *("controllers/unused.py", "inputs/README.md", "notes.txt", "params.yaml"),
        *("run.txt", "runs/other.csv", "inputs/notes.txt~", "data/district/x"),
    ],
)
def test_a_change_to_what_was_not_an_input_is_none(process, file):
    assert not process.changes_after(file, "2")


@pytest.mark.parametrize(
    ("version", "code", "change"),
    [
        ("2.0", "GAIN = 1\n", "the package installed has changed from 1.0 to 2.0"),
        ("1.0", "GAIN = 2\n", "the files of the package installed have changed"),
    ],
)
def test_an_upgrade_or_a_reinstall_with_other_code_is_a_change(process, version, code, change):
    install(process.site, version, code)
    assert process.ask()[0] == [change]
    install(process.site, "1.0")
    assert not process.ask()[0]


def test_the_record_has_versions_and_the_parts_of_our_library_that_were_loaded(process):
    assert process.record["packages"]["h5py"]["version"] == h5py.__version__
    assert not [file for file in process.record["files"] if file.startswith(sys.base_prefix)]
    assert "torch" not in process.record["packages"]
    ours = {file for file in process.record["files"] if file.startswith("src/rlyard/")}
    assert "src/rlyard/tasks/netdefence/network.py" in ours
    assert not [file for file in ours if "/pipeline/" in file or "/dreamer/rssm" in file]


def test_a_module_that_dvc_watches_is_left_out_but_what_it_names_is_not(process):
    record = process.beside_controllers
    assert "helper.py" in record["files"] and "controllers/models.py" not in record["files"]
    assert {"weights/net.h5", "data/2026.h5"} <= set(record["named_files"])


def test_an_edit_is_seen_even_if_it_is_undone_and_another_program_may_read_any_code(tmp_path):
    source = """
        import subprocess, sys
        from pathlib import Path

        def make():
            Path("inputs/gains.csv").read_text()
            subprocess.run(["true"])
    """
    process = Process(tmp_path, textwrap.dedent(source))
    assert process.changes_after("controllers/unused.py", "2")
    assert process.ask("Path('inputs/gains.csv').touch(); make()")[1] == []
    write = "import os; os.system('printf {} > inputs/gains.csv')"
    changes, edits = process.ask(f"{write.format(22)}; make(); {write.format(1)}")
    assert not changes and edits == ["inputs/gains.csv was edited"]
    process.close()


@pytest.fixture
def root(tmp_path, monkeypatch):
    create_workspace(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path / "stages"), *sys.path])
    return tmp_path


@pytest.mark.parametrize("file", ["controllers/models.py", "inputs/envs.py", "inputs/stages.py"])
def test_a_folder_of_the_workspace_hides_no_module_of_its_name(root, file):
    (root / "models").mkdir()
    (root / file).touch()
    assert local_source(f"{Path(file).stem}:make") == root / file


def test_a_stage_s_script_hides_no_module_of_its_name(root):
    (root / "controllers/solve_oracle.py").write_text("IS_MINE = True")
    assert import_own("solve_oracle", "solve_oracle:make").IS_MINE
    del sys.modules["solve_oracle"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["controllers/random.py"], "Python has a module random of its own. Rename"),
        (["inputs/minari.py"], r"two modules named minari, and \S+ would hide \S+inputs/minari.py"),
        (["twin.py", "controllers/twin.py"], r"would hide \S+controllers/twin.py"),
    ],
)
def test_a_module_that_another_would_hide_is_refused(root, files, message):
    for file in files:
        (root / file).write_text(f"# {file}")
    with pytest.raises(UserError, match=message):
        import_own(name := Path(files[0]).stem, f"{name}:make")
