"""Train a new opponent against one final player of a game, to see how exploitable it is."""

from __future__ import annotations

from rlyard.evaluation.cross_tables import as_text, interval
from rlyard.pipeline.stage.context import Stage
from rlyard.stages.marl_settings import MARL_FOLDER, BestResponseSettings, best_response_file
from rlyard.system.files import write_json
from rlyard.system.side_envs import call_in_side


def run(stage: Stage, settings: BestResponseSettings) -> None:
    players, opponent = (
        stage.paths.policy(MARL_FOLDER, stage.seed),
        settings.opponent_of[stage.side],
    )
    target, rounds = str(players / stage.side), settings.params["best_response"]["rounds"]
    call_in_side(
        "tf-agents",
        "rlyard.agents.marl.tf.jobs:train_response",
        stage.logger(("/return_against_fixed",), every=10, calls_in_all=rounds),
        folder=str(stage.resume_folder),
        target=target,
        rounds=rounds,
        seed=stage.seed + 2**31,  # This is no training seed, so it starts from other weights.
        device=stage.device,
        deterministic=stage.deterministic,
    )
    returns = call_in_side(
        "tf-agents",
        "rlyard.agents.marl.tf.matches:against_saved",
        target=target,
        opponents={
            "best_response": str(stage.resume_folder / opponent),
            "learned": str(players / opponent),
        },
        scripted_players=settings.scripted_players,
        episodes=settings.params["cross_play"]["episodes"],
    )
    pairs = zip(returns["best_response"], returns["learned"], strict=True)
    returns["gain"] = [response - learned for response, learned in pairs]
    cells = {name: interval(own) for name, own in returns.items()}
    file = best_response_file(stage.paths.task, stage.side, stage.seed)
    write_json(file, cells)
    stage.artifact(file)
    stage.log(0, {f"{name}/return": cell["mean"] for name, cell in cells.items()}, quiet=True)
    shown = ", ".join(f"{name} {as_text(cell)}" for name, cell in cells.items())
    print(f"Against learned {stage.side}: {shown}")
