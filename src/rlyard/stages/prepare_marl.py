"""Check a multi-agent task, and store all that training on it depends on."""

from __future__ import annotations

from rlyard.pipeline.stage.context import Stage
from rlyard.stages.marl_settings import PrepareMarlSettings, prepared_folder
from rlyard.system.errors import UserError
from rlyard.system.plugins import source_hash
from rlyard.system.side_envs import call_in_side
from rlyard.tasks.contract import write_task
from rlyard.tasks.loading import task_kinds
from rlyard.tasks.multi_agent import try_environment


def run(stage: Stage, settings: PrepareMarlSettings) -> None:
    task, folder = stage.paths.task, prepared_folder(stage.paths.task)
    if settings.kind:
        kind = task_kinds()[settings.kind]
        kind.prepare(task, settings.block(kind.name, kind.Config) if kind.Config else None, folder)
    else:
        own = settings.params[f"train_marl.{task}"]
        print(f"{len(_agents_of(task, **own))} agents")
        environment = own["environment"]
        write_task(folder, task, environment=environment, code=source_hash(environment))


def _agents_of(task: str, environment: str, backend: str, seedable: bool) -> list[str]:
    """Try the user's environment where its back end runs, and return the names of its agents."""
    key = f"train_marl.{task}.seedable"
    try:
        if backend == "rllib":
            return try_environment(environment, seedable, key)
        check = "rlyard.tasks.multi_agent:try_environment"
        return call_in_side("tf-agents", check, environment=environment, seedable=seedable, key=key)
    except UserError as error:
        message = f"params.yaml: train_marl.{task}.environment: {error}"
        if backend == "tf-agents" and "no module named" in str(error).lower():
            message += " On tf-agents, a package is installed by envs/tf-agents/extra.txt."
        raise UserError(message) from None
