"""`rlyard referee`: the official protocol on CybORG."""

import json
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from filelock import FileLock
from in_process import run_command

from rlyard.agents.loading import make_policy
from rlyard.system.files import write_json
from rlyard.tasks.cage2.config import Cage2Config
from rlyard.tasks.cage2.referee.protocol import play_protocol


def test_the_command_scores_a_rule_and_goes_on_from_what_it_kept(tmp_path):
    command = "referee", "restore_rule", "--episodes", 2, "--keep", "kept"
    result = json.loads(run_command(tmp_path, *command, "--json").splitlines()[-1])
    assert -300 < result["score"] < -100 and result["sleep_100"] == 0 and result["episodes"] == 2
    (block,) = (tmp_path / "kept").glob("rounds-*.json")
    write_json(block, [[-1] * 9, [-1] * 9])
    assert "-9.00 ± 0.00" in run_command(tmp_path, *command)
    for other in (("sleep", *command[2:]), (*command[1:], "--plain")):
        assert "another controller" in run_command(tmp_path, "referee", *other, code=2)


def test_a_block_that_another_process_plays_is_left_to_it_and_awaited(tmp_path):
    write_json(tmp_path / "rounds-000005-1.json", [[-2] * 9])
    blocks = play_protocol(make_policy("sleep"), Cage2Config(), 6, tmp_path)
    with ThreadPoolExecutor(1) as thread:
        with FileLock(tmp_path / "rounds-000000-5.lock"):
            assert thread.submit(next, blocks).result().tolist() == [[-2] * 9]
            rest = thread.submit(list, blocks)
            assert not wait([rest], timeout=0.2).done
            write_json(tmp_path / "rounds-000000-5.json", [[-1] * 9] * 5)
        assert [block.sum() for block in rest.result()] == [-45]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["greedy_rule"], "not made for cage2"),
        (["ppo"], "no policy that was trained here"),
        (["sleep", "--keep", "file"], "file is a file"),
    ],
)
def test_bad_input_is_refused_before_any_episode(tmp_path, arguments, message):
    (tmp_path / "file").touch()
    assert message in run_command(tmp_path, "referee", *arguments, code=2)
