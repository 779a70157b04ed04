"""Play each learned player against scripted, random and other learned ones."""

from pathlib import Path

from rlyard.evaluation import cross_tables
from rlyard.evaluation.line_ups import line_ups
from rlyard.pipeline.stage import Stage, run_stage
from rlyard.system.files import atomic_folder, write_json
from rlyard.system.side_envs import call_in_side
from rlyard.tasks.multi_agent import read_task

NETWORKS = {"trained": "On the network of training", "unseen": "On a ring that none has seen"}


def play_game(stage: Stage, draft: Path) -> None:
    episodes, game = stage.params.cross_play.episodes, read_task(stage.paths.prepared_marl)["game"]
    job, animation = "rlyard.evaluation.matches:cross_play_saved", str(draft / "episode.gif")
    matches = call_in_side(
        "tf-agents", job, game=game, folders=folders, episodes=episodes, animation=animation
    )
    cells = cross_tables.cells(matches, ("network", "red", "blue"))
    cross_tables.write_cells(draft / "table.csv", cells)
    write_json(draft / "evaluation.json", cross_tables.game_records(matches))
    for network, where in NETWORKS.items():
        if own := [cell for cell in cells if cell["network"] == network]:
            cross_tables.print_cells(own, "red", "blue", f"{where}: red's mean return")
    pooled = [cell for cell in cells if cell["seed"] == "all"]
    means = {f"{c['network']}/red_{c['red']}/blue_{c['blue']}": c["mean"] for c in pooled}
    stage.log(0, means, quiet=True)


def play_own(stage: Stage, draft: Path) -> None:
    own, episodes = (
        stage.params.train_marl.own[stage.paths.task],
        stage.params.cross_play.own_episodes,
    )
    if own.backend == "rllib":
        matches = line_ups(own.environment, folders, episodes)
    else:
        job = "rlyard.evaluation.line_ups:line_ups"
        matches = call_in_side(
            "tf-agents", job, environment=own.environment, folders=folders, episodes=episodes
        )
    cells = cross_tables.cells(matches, ("learned", "agent"))
    cross_tables.write_cells(draft / "table.csv", cells)
    write_json(draft / "evaluation.json", cross_tables.team_records(matches, own.algorithm))
    cross_tables.print_cells(
        cells, "learned", "agent", "Mean returns. Those not learned are random"
    )


with run_stage() as stage:
    paths = stage.paths
    folders = [(seed, str(paths.policy("marl", seed))) for seed in stage.params.seeds]
    if paths.task == "district":
        stage.skip("evaluate scores the district", paths.cross_play)
    else:
        with atomic_folder(paths.cross_play) as draft:
            (play_game if paths.task == "netdefence" else play_own)(stage, draft)
        stage.artifact(paths.cross_play)
