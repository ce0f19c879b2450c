import pyarrow as pa
import pytest

from fairwatch.plugin import InputError
from fairwatch.plugin.columns import match_columns, select_columns, table_from_objects

NESTED = [
    {"a.b": 1, "A": {"b": 2, "Scores": [0.1, 0.9], "items": [{"x": "p"}, {"x": "q"}]}},
    {"a.b": 3, "A": {"b": 4, "Scores": [0.3], "items": []}},
    {"a.b": 5, "A": None},
    {"a.b": 6, "A": {"b": 7, "Scores": None, "items": [None, {"x": "r"}]}},
    {"a.b": 8, "A": {"b": 9, "Scores": [0.2, 0.8], "items": None}},
]


def test_names_match_whatever_their_case_and_padding():
    assert match_columns(["sex", "Age"], [" SEX ", "age", "x", "x"]) == {"sex": " SEX ", "Age": "age"}


def test_a_missing_name_lists_the_columns_and_the_nearest():
    with pytest.raises(InputError, match=r"no column 'scor' \(did you mean 'Score'\?\).*'sex', 'Score'"):
        match_columns(["scor"], ["sex", "Score"])


def test_a_name_that_occurs_twice_is_refused():
    with pytest.raises(InputError, match="'sex' occurs twice"):
        match_columns(["sex"], ["sex", "Sex"])


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("a.b", [1, 3, 5, 6, 8]),
        ("a.scores.1", [0.9, None, None, None, 0.8]),
        ("a.scores[0]", [0.1, 0.3, None, None, 0.2]),
        ("A.items[1].X", ["q", None, None, "r", None]),
    ],
)
def test_paths_mean_the_same_in_tables_and_objects(path, expected):
    table = pa.Table.from_pylist(NESTED)
    assert select_columns(table, [path]).to_pydict() == {path: expected}
    assert select_columns(table.slice(1), [path]).to_pydict() == {path: expected[1:]}
    assert table_from_objects(NESTED, [path]).to_pydict() == {path: expected}


def test_a_path_reaches_into_a_map():
    table = pa.table({"tags": pa.array([[("sex", "F")], []], pa.map_(pa.string(), pa.string()))})
    assert select_columns(table, ["tags.sex"]).column(0).to_pylist() == ["F", None]


def test_a_missing_path_suggests_a_nested_one():
    with pytest.raises(InputError, match=r"did you mean 'A\.Scores\.0'"):
        select_columns(pa.Table.from_pylist(NESTED), ["a.score.0"])


def test_mixed_types_and_big_integers_are_kept_as_text():
    objects = [{"v": value} for value in (1, "1", True, 1.5, None, 2**70, "\ud800")]
    expected = ["1", "1", "true", "1.5", None, str(2**70), "\\ud800"]
    assert table_from_objects(objects, ["v", "absent"]).to_pydict() == {"v": expected, "absent": [None] * 7}
    assert table_from_objects([{"v": 2**64 + 1}], ["v"]).column(0).to_pylist() == [str(2**64 + 1)]


def test_without_wanted_columns_every_leaf_is_given():
    table = table_from_objects([{"a": {"b": [1, 2]}, "sex": "F"}, {"Sex": "M", "long": [0] * 40}, {}], [])
    assert table.column_names == ["a.b.0", "a.b.1", "sex", "long"]
    assert table["sex"].to_pylist() == ["F", "M", None]
