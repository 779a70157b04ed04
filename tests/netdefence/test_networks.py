import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlyard.system.errors import UserError
from rlyard.tasks.netdefence.config import NetDefenceConfig
from rlyard.tasks.netdefence.network import Network


def network(**settings):
    return Network.of(NetDefenceConfig.parse(settings, "netdefence"))


def links(board):
    return [(board.names[a], board.names[b]) for a, b in np.argwhere(np.triu(board.links))]


@pytest.mark.parametrize(
    ("topology", "bridges"),
    [
        ("chain", "12 23 34"),
        ("ring", "04 12 23 34"),
        ("star", "12 13 14"),
        ("mesh", "12 13 14 23 24 34"),
    ],
)
def test_subnets_are_joined_by_the_topology(topology, bridges):
    board = network(subnets=[2, 1, 1, 1], topology=topology)
    found = {a + b for a, b in links(network(subnets=[2, 1, 1, 1], topology=topology, bridges=1))}
    assert found == {"01", *bridges.split()} and board.links[0, 2]
    assert board.depths[:2].tolist() == [0, 0] and board.valuable.tolist() == [4]


@pytest.mark.parametrize(
    "text",
    [
        "pc2 pc10\npc10 db 1.0\n",
        "pc2,pc10,{}\npc10,db,{}\n",
        "# from here to there\npc10\tdb {}\n\npc2  pc10 {'weight': 2, 'a': 1}\n",
        "\ufeffSource;Target\r\npc2;pc10\r\n;\r\ndb;pc10\r\npc10;db\r\n",
        'Our office\nweight,"To",From\n1,pc10,pc2\n2,db,pc10\n3,db,db\n',
        "source , target\npc2,pc10\npc10,db\n",
        "source target\npc2 pc10\npc10 db\n",
        '"pc2", "pc10"\n"pc10", "db"',
    ],
)
def test_an_edge_list_gives_one_network_however_it_is_saved(tmp_path, text):
    (tmp_path / "edges").write_bytes(text.encode())
    board = network(edges=tmp_path / "edges", entries=["pc2"])
    assert links(board) == [("db", "pc10"), ("pc2", "pc10")]
    assert board.depths.tolist() == [2, 0, 1] and board.valuable.tolist() == [0]


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("a b\nb c d\n", {}, "line 2: 'b c d' is not a link"),
        ("source,target\na,b\nb,\n", {}, "column 'target', row 3: no host"),
        ("a b\nsrc dst\na src\n", {}, "line 1: this may be a link, or a title"),
        ("# nothing\n", {}, "has no links"),
        ("a b\nc d\n", {}, "no path leads from an entry to c"),
        ("a db\n", {"valuable": ["dbb"]}, "valuable: there is no host dbb. Did you mean db"),
        ("a a\n", {}, "from 2 to 1000 hosts, not 1"),
        ("a b\n", {"entries": None}, "give entries too"),
        ("a b\n", {"subnets": [3]}, "either edges or subnets"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, text, settings, message):
    (tmp_path / "edges").write_text(text)
    with pytest.raises(UserError, match=message):
        network(edges=str(tmp_path / "edges"), **{"entries": ["a"]} | settings)


@given(st.lists(st.sampled_from([*' ,;"\n\n\r#{\0ab1', "source", "to", "a b\n"]), max_size=14))
def test_any_text_gives_a_network_or_a_user_error(tmp_path, pieces):
    (tmp_path / "edges").write_text("".join(pieces))
    with contextlib.suppress(UserError):
        board = network(edges=str(tmp_path / "edges"), entries=["a"])
        assert (board.depths >= 0).all() and not board.links.diagonal().any()
