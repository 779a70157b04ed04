"""Play each learned player against scripted, random and other learned ones."""

from pathlib import Path

from rlyard.agents.marl.cross_play_agents import line_ups
from rlyard.agents.marl.params import CrossPlay, MarlOwn
from rlyard.evaluation import cross_tables
from rlyard.pipeline.paths import TEAM_FOLDER
from rlyard.pipeline.stage.lifecycle import Stage, run_stage
from rlyard.system.files import atomic_folder, write_json, write_text
from rlyard.system.side_envs import call_in_side
from rlyard.tasks.contract import read_task
from rlyard.tasks.multi_agent import caveat_of

NETWORKS = {"trained": "On the network of training", "unseen": "On a ring that none has seen"}


def play_game(stage: Stage, draft: Path) -> None:
    episodes, game = config.episodes, read_task(stage.paths.prepared_marl)["game"]
    job, animation = "rlyard.agents.marl.tf.matches:cross_play_saved", str(draft / "episode.gif")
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
    own, episodes = settings.block(f"train_marl.{paths.task}", MarlOwn), config.own_episodes
    if own.backend == "rllib":
        matches = line_ups(own.environment, folders, episodes)
        caveat = caveat_of(own.environment, episodes, own.seedable)
    else:
        job = "rlyard.agents.marl.cross_play_agents:line_ups"
        matches = call_in_side(
            "tf-agents", job, environment=own.environment, folders=folders, episodes=episodes
        )
        job = "rlyard.tasks.multi_agent:caveat_of"
        caveat = call_in_side(
            "tf-agents", job, environment=own.environment, episodes=episodes, seedable=own.seedable
        )
    cells = cross_tables.cells(matches, ("learned", "agent"))
    cross_tables.write_cells(draft / "table.csv", cells)
    write_json(draft / "evaluation.json", cross_tables.team_records(matches, own.algorithm))
    cross_tables.print_cells(
        cells, "learned", "agent", "Mean returns. Those not learned are random"
    )
    if caveat:
        write_text(draft / "caveat.txt", caveat)
        print(caveat)


with run_stage() as stage:
    paths, settings = stage.paths, stage.settings
    if settings.skip:
        stage.skip(settings.skip, paths.cross_play)
    else:
        config = settings.block("cross_play", CrossPlay)
        folders = [
            (seed, str(paths.policy(TEAM_FOLDER, seed))) for seed in settings.params["seeds"]
        ]
        with atomic_folder(paths.cross_play) as draft:
            play = play_own if settings.facts["is_own"] else play_game
            play(stage, draft)
        stage.artifact(paths.cross_play)
