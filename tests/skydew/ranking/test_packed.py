"""The packed table, and the directory of places that is kept in it."""

import pytest

from skydew.ranking.places.directory import _Draft, directory
from skydew.ranking.places.packed import PackedTable

TABLE = {"san jose": [1, 2], "san": [3], "são": [], "東京": [4], "oslo": [5]}


@pytest.mark.parametrize("table", [TABLE, {}])
def test_a_packed_table_is_the_mapping_that_it_was_made_of(table):
    packed = PackedTable(table, list)
    assert dict(packed) == table
    assert not any(key in packed for key in ("", "a", "sa", "san j", "東京都"))


@pytest.mark.parametrize("start", ["", "s", "san", "san ", "東", "z"])
def test_the_entries_that_start_with_a_text_come_in_order(start):
    wanted = sorted((key, value) for key, value in TABLE.items() if key.startswith(start))
    assert list(PackedTable(TABLE, list).starting_with(start)) == wanted


def test_every_index_of_the_directory_is_packed_whole():
    for name, index in vars(_Draft()).items():
        assert dict(getattr(directory(), name).starting_with("")) == index, name
