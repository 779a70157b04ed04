"""Check a multi-agent task, and store all that training it depends on."""

from rlyard.pipeline.stage import run_stage
from rlyard.system.errors import UserError
from rlyard.system.plugins import source_hash
from rlyard.system.side_envs import call_in_side
from rlyard.tasks import multi_agent

with run_stage() as stage:
    params, task, folder = stage.params, stage.paths.task, stage.paths.prepared_marl
    if task == "netdefence":
        multi_agent.write_task(folder, task, game=multi_agent.describe_game(params.netdefence))
    elif own := params.train_marl.own.get(task):
        try:
            if own.backend == "rllib":
                agents = multi_agent.try_environment(own.environment)
            else:
                check = "rlyard.tasks.multi_agent:try_environment"
                agents = call_in_side("tf-agents", check, environment=own.environment)
        except UserError as error:
            lacks = own.backend == "tf-agents" and "no module named" in str(error)
            cure = " On tf-agents, a package is installed by envs/tf-agents/extra.txt." * lacks
            raise UserError(f"params.yaml: train_marl.{task}.environment: {error}{cure}") from None
        print(f"{len(agents)} agents")
        code = source_hash(own.environment)
        multi_agent.write_task(folder, task, environment=own.environment, code=code)
    elif task in params.tasks:
        from rlyard.tasks.district.task import prepare

        prepare(params.district, folder)
    else:
        stage.skip("tasks leaves the district out", folder)
