"""Train a new opponent against one final player of the game, to see how exploitable it is."""

from rlyard.evaluation.cross_tables import as_text, interval
from rlyard.pipeline.paths import TEAM_FOLDER
from rlyard.pipeline.stage.lifecycle import run_stage
from rlyard.system.files import write_json
from rlyard.system.side_envs import call_in_side

with run_stage(trains=True) as stage:
    params, players = stage.settings.params, stage.paths.policy(TEAM_FOLDER, stage.seed)
    rounds = params["best_response"]["rounds"]
    target, side = str(players / stage.side), "blue" if stage.side == "red" else "red"
    call_in_side(
        "tf-agents",
        "rlyard.agents.marl.tf.jobs:train_response",
        stage.logger(("/return_against_fixed",), every=10, calls_in_all=rounds),
        folder=str(stage.resume_folder),
        target=target,
        rounds=rounds,
        seed=stage.seed + 2**31,  # No training seed, so it starts from other weights.
        device=stage.device,
    )
    returns = call_in_side(
        "tf-agents",
        "rlyard.agents.marl.tf.matches:against_saved",
        target=target,
        opponents={
            "best_response": str(stage.resume_folder / side),
            "learned": str(players / side),
        },
        episodes=params["cross_play"]["episodes"],
    )
    pairs = zip(returns["best_response"], returns["learned"], strict=True)
    returns["gain"] = [response - learned for response, learned in pairs]
    cells = {name: interval(own) for name, own in returns.items()}
    file = stage.paths.best_response(stage.side, stage.seed)
    write_json(file, cells)
    stage.artifact(file)
    stage.log(0, {f"{name}/return": cell["mean"] for name, cell in cells.items()}, quiet=True)
    print(
        f"Against learned {stage.side}:", ", ".join(f"{n} {as_text(c)}" for n, c in cells.items())
    )
