import pytest

from rlyard.tasks.netdefence.edge_lists import read_edges


@pytest.mark.parametrize("header", ["", "source,target\n"])
def test_odd_white_space_makes_no_second_host(tmp_path, header):
    (file := tmp_path / "edges.csv").write_text(f"{header}a,web 1\nweb\u00a01,b\u200b\n", "utf-8")
    assert read_edges(file) == [("a", "web 1"), ("web 1", "b")]
