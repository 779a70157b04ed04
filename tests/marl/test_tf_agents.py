from pathlib import Path

from commands import call


def test_the_tests_in_the_side_environment_pass():
    folder = Path(__file__).with_name("in_tf_agents")
    pytest = ["-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", folder]
    assert " passed" in call(folder, "rlyard", "python", "tf-agents", *pytest)


def test_an_unknown_side_environment_is_named(tmp_path):
    assert "no side environment tf" in call(tmp_path, "rlyard", "python", "tf", "-V", code=2)
