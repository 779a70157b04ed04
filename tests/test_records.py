"""benchmarks/records.py, on a made-up leaderboard."""

import importlib.util
import json
from pathlib import Path

import pytest

from rlyard.evaluation.leaderboard import rank

SCRIPT = Path(__file__).parents[1] / "benchmarks/records.py"


def run_records(root, monkeypatch, validation, test):
    spec = importlib.util.spec_from_file_location("records", SCRIPT)
    spec.loader.exec_module(records := importlib.util.module_from_spec(spec))
    scores = {"train": 0.7, "validation": validation, "test": test}
    runs = [
        {"agent": agent, "seed": seed, "split": split, "score": score, "citylearn_score": score}
        for agent in ("apg", "dt", "dreamer", "mbmpo", "mappo")
        for seed in range(3)
        for split, score in scores.items()
    ]
    (root / "reports").mkdir()
    rows = rank("district", runs, lambda agent, seed: None)
    (root / "reports/leaderboard.json").write_text(json.dumps(rows))
    monkeypatch.setattr(records, "on_6_to_17", lambda folders: [test] * len(folders))
    monkeypatch.setattr("sys.argv", ["records.py", str(root)])
    records.main()


def test_a_poor_test_score_is_reported_and_fails_nothing(tmp_path, monkeypatch, capsys):
    run_records(tmp_path, monkeypatch, validation=0.78, test=0.99)
    # 0.2 * 0.7 + 0.3 * 0.78 + 0.5 * 0.99
    assert "By the challenge's own ranking it has 0.869." in capsys.readouterr().out


def test_a_poor_validation_score_fails_whatever_the_test_score(tmp_path, monkeypatch):
    with pytest.raises(SystemExit, match=r"apg scores 0\.800 on validation"):
        run_records(tmp_path, monkeypatch, validation=0.8, test=0.5)
