"""The reference of params.yaml, from the models that check it."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from rlyard.agents.marl.params import MarlOwn
from rlyard.agents.registry import trainable
from rlyard.agents.task_settings import config_on_task, lacking_needs
from rlyard.learning.algorithm import Algorithm
from rlyard.pipeline.params.schema import LearnerBlock, params_model, with_own_stage
from rlyard.tasks.contract import TaskKind
from rlyard.tasks.loading import task_kinds
from tools.manual.fields import allowed_values, as_yaml, is_by_name, meaning, models_in
from tools.manual.markdown import document, table

INTRODUCTION = """
# Params

These are all the keys of `params.yaml`. A key that you leave out takes its default. `NAME` stands
for a name that you choose. `rlyard.train` takes an algorithm's keys as keywords, and
`rlyard.make_env` takes a task's.

An algorithm's default may depend on the task. The column "Default" is then that of a Gymnasium
task, and "Task defaults" lists the differences. A value in `params.yaml` outranks both, as
[Settings for each task](../guides/settings.md#settings-for-each-task) explains.
"""
EVERY_LEARNER = """
### Every learner

A learner's block takes these keys beside those of its algorithm.
"""
OWN_TEAM = """
### train_marl.NAME

The block of [your own multi-agent environment](../guides/multi-agent.md) takes these keys. It also
takes those of [`mappo`](#mappo), apart from `observations` and `copies`.
"""
HEADERS = ("Key", "Meaning", "Values", "Default", "Task defaults")
Values = Mapping[str, Any]


def page() -> str:
    writer = _Writer()
    parts = [INTRODUCTION, *writer.general_blocks(), "## Algorithms"]
    parts += [EVERY_LEARNER, table(HEADERS, writer.rows(LearnerBlock, "", {}, {}))]
    for algorithm in trainable().values():
        if algorithm.Config.model_fields:
            parts += writer.algorithm(algorithm)
    shared = {f"`{key}`" for key in trainable()["mappo"].Config.model_fields}
    own_rows = [row for row in writer.rows(MarlOwn, "", {}, {}) if row[0] not in shared]
    return document([*parts, OWN_TEAM, table(HEADERS, own_rows)])


class _Writer:
    """Writes a table for each block. A model that recurs in a section is listed only once."""

    def __init__(self) -> None:
        self._listed_at: dict[type, str] = {}

    def general_blocks(self) -> Iterator[str]:
        """Yield the top-level keys, and a section for each block that is not an algorithm's."""
        root, blocks, rows = params_model(), [], []
        for name, field in root.model_fields.items():
            if name in with_own_stage():
                owner = with_own_stage()[name].name
                rows.append((f"`{name}`", f"The settings of [`{owner}`](#{owner})."))
            elif model := next(models_in(field.annotation), None):
                prefix = "NAME." if is_by_name(field.annotation) else ""
                blocks.append((name, model, "TASK.NAME." if name == "reference_scores" else prefix))
                rows.append((f"[`{name}`](#{name})", meaning(root, name)))
            else:
                rows.append((f"`{name}`", meaning(root, name)))
        yield from ("## Top-level keys", table(HEADERS[:2], rows), "## Tasks and stages")
        for name, model, prefix in blocks:
            self._listed_at = {_team_model(root): "[`mappo`](#mappo)"}
            yield from (f"### {name}", table(HEADERS, self.rows(model, prefix, {}, {})))

    def algorithm(self, algorithm: Algorithm) -> Iterator[str]:
        """Yield an algorithm's section, with its defaults on each kind of task that it suits."""
        family = trainable()[algorithm.variant_of or algorithm.name]
        suited = [
            kind
            for kind in task_kinds().values()
            if family.for_task(kind) is algorithm and not lacking_needs(family, kind)
        ]

        def defaults_on(kind: TaskKind) -> Values:
            return config_on_task(algorithm, kind, {}, "").model_dump(mode="json", by_alias=True)

        block = family.stage or f"train.{family.name}"
        note = f"These are the keys of the block `{block}`"
        if "team" in algorithm.needs:
            note += ", and of `train_marl.district`"
        if family.variants:
            note += " on the task " + " and ".join(f"`{kind.name}`" for kind in suited)
        searched = ", ".join(f"`{each}`" for each in algorithm.search_space)
        note += f". By default, `rlyard tune` searches {searched}." if searched else "."
        self._listed_at.clear()
        by_task = {kind.name: defaults_on(kind) for kind in suited}
        rows = self.rows(algorithm.Config, "", defaults_on(task_kinds()["gymnasium"]), by_task)
        title = f"{family.name} on {suited[0].name}" if algorithm.variant_of else family.name
        yield from (f"### {title}", note, table(HEADERS, rows))

    def rows(
        self, model: type[BaseModel], prefix: str, values: Values, by_task: Mapping[str, Values]
    ) -> Iterator[tuple[str, ...]]:
        """Yield a row for each key. `values` and `by_task` outrank the fields' own defaults."""
        for name, field in model.model_fields.items():
            key, text, allowed = field.alias or name, meaning(model, name), allowed_values(field)
            path, nested = prefix + key, next(models_in(field.annotation), None)
            if key in values:
                default = values[key]
            elif field.is_required():
                yield f"`{path}`", text, allowed, "Required", ""
                continue
            else:
                default = to_jsonable_python(field.get_default(call_default_factory=True))
            of_tasks = {task: own[key] for task, own in by_task.items()}
            if nested and nested not in self._listed_at:
                inner = f"{path}.NAME" if is_by_name(field.annotation) else path
                self._listed_at[nested] = f"`{inner}`"
                yield f"`{path}`", text, allowed, "" if default else as_yaml(default), ""
                yield from self.rows(nested, f"{inner}.", default or {}, of_tasks)
            elif nested:
                text += f" It takes the keys of {self._listed_at[nested]}."
                shown = as_yaml(default) if values or not default else ""
                yield f"`{path}`", text, allowed, shown, _differences(default, of_tasks)
            else:
                yield f"`{path}`", text, allowed, as_yaml(default), _differences(default, of_tasks)


def _team_model(root: type[BaseModel]) -> type[BaseModel]:
    """Return the model of `train_marl.district`, whose keys the section on `mappo` lists."""
    train_marl = next(models_in(root.model_fields["train_marl"].annotation))
    return next(models_in(train_marl.model_fields["district"].annotation))


def _differences(default: Any, by_task: Values) -> str:
    """Return the tasks' own values of one key, where they differ from its default."""
    tasks_by_value: dict[str, list[str]] = {}
    for task, value in by_task.items():
        if value != default:
            if isinstance(value, dict):
                value = {key: each for key, each in value.items() if each != default[key]}
            tasks_by_value.setdefault(as_yaml(value), []).append(task)
    return "; ".join(f"{', '.join(tasks)}: {value}" for value, tasks in tasks_by_value.items())
