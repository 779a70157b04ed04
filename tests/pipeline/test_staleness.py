"""Which stages' settings files an edit changes. A stage reruns only if its own does."""

import ast
import shutil
from pathlib import Path

import grimp
import pytest
from ruamel.yaml import YAML

from rlyard.agents.registry import algorithms
from rlyard.pipeline.params.file import ParamsEdit, read_params
from rlyard.pipeline.params.library_code import (
    IMPORTING_LOGS,
    LibraryCode,
    folder_of,
)
from rlyard.pipeline.params.stage_kinds import stage_kinds
from rlyard.pipeline.params.stage_settings import all_settings
from rlyard.pipeline.paths import SETTINGS
from rlyard.pipeline.workspace import create_workspace
from rlyard.system import locations
from rlyard.system.locations import PACKAGE
from rlyard.tasks.loading import task_kinds

pytestmark = pytest.mark.xdist_group("staleness")

STUDY = {
    "tasks": ["district", "Pendulum-v1"],
    "train.learners": ["wide", "cem"],
    "train.wide": {"algorithm": "dt", "width": 128},
    "train.cem": {"algorithm": "cross_entropy:CrossEntropy"},
    "best_response.against": ["red"],
}
SCORING = {"district/evaluate", "Pendulum-v1/evaluate", "report"}


def on_both(*names):
    return {f"{task}/learners/{name}" for task in STUDY["tasks"] for name in names}


def settings():
    files = all_settings(read_params(Path()))
    return {str(path.relative_to(SETTINGS).with_suffix("")): each for path, each in files.items()}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """With its own copy of the library, to edit."""
    create_workspace(root := tmp_path_factory.mktemp("staleness"))
    (root / "src/rlyard").unlink(missing_ok=True)
    shutil.copytree(PACKAGE, root / "src/rlyard", ignore=shutil.ignore_patterns("__pycache__"))
    (root / "src/rlyard/_template").symlink_to(locations.template_folder())
    shutil.copy(Path(__file__).parents[2] / "examples/cross_entropy.py", root / "controllers")
    (root / "controllers/other.py").touch()
    ParamsEdit(root, STUDY).write()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        patch.setattr(locations, "PACKAGE", root / "src/rlyard")
        return root, settings()


@pytest.fixture
def before(study, monkeypatch):
    monkeypatch.chdir(study[0])
    monkeypatch.setattr(locations, "PACKAGE", study[0] / "src/rlyard")
    return study[1]


def test_sizing_retrains_nothing_and_the_site_s_code_is_its_own(before):
    params = Path("params.yaml").read_text()
    try:
        ParamsEdit(Path(), {"tasks": ["district", "site"]}).write()
        with_site = settings()
        sizing = "sizing: {capacities: [5], cost_per_kwh: 1}"
        changed = changed_by(
            with_site, "params.yaml", lambda text: text.replace("sizing: null", sizing)
        )
        assert changed == {"site/evaluate", "report"}
        changed = changed_by(
            with_site, "src/rlyard/tasks/site/inverter.py", lambda text: text + "#\n"
        )
        assert "site/learners/apg" in changed and not any("district" in name for name in changed)
    finally:
        Path("params.yaml").write_text(params)


@pytest.mark.parametrize(
    ("name", "file", "retrained"),
    [
        ("apg", "apg/district/training.py", {"apg"}),
        ("apg", "apg/config.py", {"apg"}),
        ("apg", "apg/site/training.py", {"site_apg"}),
        ("apg", "apg/heat/training.py", {"heat_apg"}),
        ("apg", "apg/descent.py", {"apg", "site_apg", "heat_apg"}),
        ("mpc", "mpc/district/planning.py", {"mpc"}),
        ("mpc", "mpc/site/planning.py", {"site_mpc"}),
        ("hourly_rule", "rules/district/hourly.py", {"hourly_rule"}),
        ("hourly_rule", "rules/site/targets.py", {"site_rule"}),
        ("hourly_rule", "rules/heat/search.py", {"tuned_thermostat"}),
    ],
)
def test_an_edit_to_one_task_s_variant_retrains_no_other_task_s(before, name, file, retrained):
    library, file = LibraryCode(), f"src/rlyard/agents/{file}"
    kinds = [task_kinds()[kind] for kind in ("district", "site", "heat")]
    variants = [algorithms()[name].for_task(kind) for kind in kinds]
    assert retrained == {
        each.name for each in variants if file in library.of_stage("train", [folder_of(each)])
    }
    assert file not in library.of_stage("collect")


def changed_by(before, file, text):
    original = Path(file).read_text()
    Path(file).write_text(text(original))
    try:
        return {name for name, each in settings().items() if each != before.get(name)}
    finally:
        Path(file).write_text(original)


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("src/rlyard/pipeline/running/doctor.py", set()),
        ("src/rlyard/pipeline/stage/lifecycle.py", set()),
        ("src/rlyard/tracking/relay.py", set()),
        ("src/rlyard/cli/running.py", set()),
        ("src/rlyard/stages/declarations/training.py", set()),
        ("src/rlyard/stages/collect.py", {"district/collect", "Pendulum-v1/collect"}),
        ("src/rlyard/stages/report.py", {"report"}),
        ("src/rlyard/agents/dreamer/diagnosis.py", {"report"}),
        ("src/rlyard/agents/own_diagnosis.py", {"report"}),
        ("src/rlyard/learning/diagnosis/checks.py", {"report"}),
        ("controllers/other.py", set()),
        ("src/rlyard/agents/dt/model.py", on_both("dt", "wide") | SCORING),
        ("src/rlyard/agents/dreamer/rssm.py", on_both("dreamer") | SCORING),
        ("src/rlyard/agents/mbmpo/meta.py", on_both("mbmpo") | SCORING),
        ("src/rlyard/evaluation/report/templates/page.html", {"report"}),
        ("src/rlyard/tasks/district/report/sections.html", {"report"}),
    ],
)
def test_an_edit_to_code_reaches_only_what_runs_it(before, file, expected):
    assert changed_by(before, file, lambda text: text + "# Edited.\n") == expected


@pytest.mark.parametrize(
    ("file", "reached", "spared"),
    [
        ("tasks/district/physics.py", "district/learners/dt", "Pendulum-v1/learners/dt"),
        ("tasks/district/real_worker.py", "district/evaluate", "Pendulum-v1/learners/dt"),
        ("agents/marl/rllib/training.py", "district/train_marl", "district/learners/dt"),
        ("tasks/district/oracle.py", "district/solve_oracle", "Pendulum-v1/learners/dt"),
        ("system/seeding.py", "Pendulum-v1/learners/dt", "Pendulum-v1/learners/apg"),
        ("tasks/netdefence/game.py", "netdefence/train_marl", "district/learners/dt"),
        ("agents/apg/district/network.py", "district/collect", "Pendulum-v1/collect"),
        ("learning/fit.py", "Pendulum-v1/learners/mbmpo", "Pendulum-v1/prepare"),
    ],
)
def test_an_edit_to_shared_code_spares_those_that_do_not_share_it(before, file, reached, spared):
    changed = changed_by(before, f"src/rlyard/{file}", lambda text: text + "# Edited.\n")
    assert reached in changed and spared not in changed


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"compute.stage_timeout": 100}, set()),
        ({"per_task.district.train_dt.updates": 1500}, set()),  # As the block has it.
        ({"train_dt.width": 32}, on_both("dt")),
        ({"train.wide.width": 32}, on_both("wide") | {"report"}),  # Its label has the width.
        (
            {"per_task.Pendulum-v1.train_dt.updates": 9},
            {"Pendulum-v1/learners/dt", "Pendulum-v1/learners/wide"},
        ),
        ({"per_task.district.collect.episodes": 9}, {"district/collect"}),
        ({"gymnasium.time_limit": 9}, {"Pendulum-v1/prepare", "report"}),
        (
            {"train.learners": ["wide", "cem", "new"], "train.new": {"algorithm": "mbmpo"}},
            on_both("new") | SCORING,
        ),
    ],
)
def test_a_setting_reaches_only_what_it_affects(before, values, expected):
    assert changed_by(before, "params.yaml", lambda _: ParamsEdit(Path(), values).text) == expected


def test_the_running_package_is_hashed_and_an_editor_s_files_are_not(before, tmp_path, monkeypatch):
    code, swap = LibraryCode().of_stage("train"), locations.PACKAGE / "system/.files.py.swp"
    monkeypatch.chdir(tmp_path)  # It has no src/rlyard.
    swap.touch()
    try:
        assert LibraryCode().of_stage("train") == code and "src/rlyard/system/files.py" in code
    finally:
        swap.unlink()


def test_an_edited_script_depends_on_the_whole_library(before):
    file = "src/rlyard/agents/mbmpo/meta.py"
    assert file not in before["district/learners/dt"].code
    original = Path("stages/train.py").read_text()
    Path("stages/train.py").write_text(original + "import rlyard.agents.mbmpo.meta\n")
    try:
        assert file in settings()["district/learners/dt"].code
    finally:
        Path("stages/train.py").write_text(original)


def test_collect_is_skipped_where_no_learner_needs_data(before):
    off = {"enabled": False}
    blocks = {"train_dt": off, "train_world_model": off, "train_mbmpo": off}
    blocks["train"] = {"wide": off, "cem": off}
    params = ParamsEdit(Path(), {"per_task.Pendulum-v1": blocks}).params
    files = all_settings(params)
    assert files[SETTINGS / "Pendulum-v1/collect.yaml"].skip == "no learner needs recorded data"
    assert not files[SETTINGS / "district/collect.yaml"].skip


@pytest.fixture(scope="module")
def imported_by():
    """Return a function from some modules to all that they import and that can change a result."""
    imports = grimp.build_graph("rlyard", exclude_type_checking_imports=True, cache_dir=None)

    def follow(modules):
        pending, reached = set(modules) & imports.modules - {"rlyard"}, set()
        while pending:
            if not (module := pending.pop()).startswith(("rlyard.pipeline", "rlyard.tracking")):
                reached.add(module)
                pending |= imports.find_modules_directly_imported_by(module) - reached
        return reached

    return follow


def modules_in(code):
    return {file[4:-3].removesuffix("/__init__").replace("/", ".") for file in code}


@pytest.mark.parametrize("script", sorted(stage_kinds()))
def test_the_folders_declared_for_a_script_hold_all_that_it_imports(before, imported_by, script):
    nodes = list(ast.walk(ast.parse((PACKAGE / f"stages/{script}.py").read_text())))
    named = {f"rlyard.stages.{script}"}
    named |= {str(n.value).partition(":")[0] for n in nodes if isinstance(n, ast.Constant)}
    more = IMPORTING_LOGS if script == "prepare" else []
    for stage in stage_kinds().values() if script == "report" else ():
        named.add(stage.results.partition(":")[0])
        more += stage.results_use
    declared = modules_in(LibraryCode().of_stage(script, more))
    assert imported_by(named)
    assert imported_by(named) - declared == set()


def test_the_folders_that_each_algorithm_and_task_uses_hold_all_that_it_imports(
    before, imported_by
):
    library = LibraryCode()
    for script, found in (("train", algorithms()), ("solve_oracle", task_kinds())):
        for folder in {folder_of(each) for each in found.values()}:
            declared = modules_in(library.of_stage(script, [folder]))
            own = {
                name
                for name in declared
                if f"{name}.".startswith(f"rlyard.{folder.removesuffix('.py')}.".replace("/", "."))
            }
            assert own
            assert imported_by(own) - declared == set(), folder


def test_every_stage_depends_on_its_script_and_on_its_settings_file(before):
    stages = YAML().load(Path("dvc.yaml"))["stages"]
    for name in stages.keys() - {"configure"}:
        stage = stages[name].get("do", stages[name])
        assert not any("src/" in path for path in stage["deps"])
        assert stage["deps"][0] == stage["cmd"].split()[1] and "envs/core" in stage["deps"]
        assert stage["deps"][1].startswith(str(SETTINGS)) and "params" not in stage
        assert "/_loaded/" in stage["outs"][-1]
