"""Check a multi-agent task, and store all that training it depends on."""

from rlyard.pipeline.stage.lifecycle import run_stage
from rlyard.system.errors import UserError
from rlyard.system.plugins import source_hash
from rlyard.system.side_envs import call_in_side
from rlyard.tasks.contract import write_task
from rlyard.tasks.loading import task_kinds
from rlyard.tasks.multi_agent import try_environment


def agents_of(environment: str, backend: str, seedable: bool = True) -> list[str]:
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


with run_stage() as stage:
    settings, task, folder = stage.settings, stage.paths.task, stage.paths.prepared_marl
    if settings.skip:
        stage.skip(settings.skip, folder)
    elif own := settings.params.get(f"train_marl.{task}"):
        print(f"{len(agents_of(**own))} agents")
        write_task(
            folder, task, environment=own["environment"], code=source_hash(own["environment"])
        )
    else:
        kind = task_kinds()[settings.facts["kind"]]
        kind.prepare(task, settings.block(kind.name, kind.Config) if kind.Config else None, folder)
