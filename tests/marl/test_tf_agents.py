from pathlib import Path

import pytest
from commands import call


@pytest.mark.parametrize("marks", ["not system", pytest.param("system", marks=pytest.mark.system)])
def test_the_tests_in_the_side_environment_pass(marks):
    folder = Path(__file__).with_name("in_tf_agents")
    options = ["-q", "--noconftest", "-p", "no:cacheprovider", "-m", marks, folder]
    assert " passed" in call(folder, "rlyard", "python", "tf-agents", "-m", "pytest", *options)


def test_an_unknown_side_environment_is_named(tmp_path):
    assert "no side environment tf" in call(tmp_path, "rlyard", "python", "tf", "-V", code=2)
