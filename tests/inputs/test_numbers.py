from decimal import Decimal
from math import inf, nan

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from fairwatch.ingest.numbers import read_numbers
from fairwatch.plugin import InputError


def read(cells, kind=None, decimal_comma=False):
    return read_numbers(pa.chunked_array([pa.array(cells, kind)]), name="score", decimal_comma=decimal_comma)


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([0.7, None], pa.float64()),
        ([0.7, None], pa.float32()),
        ([np.float16(0.7), None], pa.float16()),
        ([Decimal("0.70"), None], None),
        (["0.7", None], pa.string_view()),
        (["0.7", ""], pa.large_string()),
        ([b"0.7", None], None),
        (["0.7", "NA"], pa.dictionary(pa.int8(), pa.string())),
    ],
)
def test_every_type_gives_the_number_that_was_written(cells, kind):
    values, unreadable = read(cells, kind)
    assert_array_equal(values, [0.7, nan])
    assert not unreadable.any()


@pytest.mark.parametrize(
    ("cells", "decimal_comma", "expected"),
    [
        ([True, False, None], False, [1, 0, nan]),
        ([None, None], False, [nan, nan]),
        ([], False, []),
        ([" 1 ", "+2", "1e-3", "-inf", "NaN", "null", "N/A"], False, [1, 2, 0.001, -inf, nan, nan, nan]),
        (["0,5", "1,234", "1.234"], False, [0.5, 1.234, 1234]),
        (["0.5", "1,234", "1.234", "1,234,567.5", "12,34,567"], False, [0.5, 1234, 1.234, 1234567.5, 1234567]),
        (["1,234", "7"], True, [1.234, 7]),
        (["1.234", "1.234,5", "Infinity"], True, [1234, 1234.5, inf]),
        (["1.234", "0.5"], True, [1.234, 0.5]),
        (["1 234,5", "1\u00a0234\u00a0567", "1'000", "−3"], False, [1234.5, 1234567, 1000, -3]),
        (["57%", "7 %", "0.7%"], False, [0.57, 0.07, 0.007]),
        (["$1,200.50", "-$3", "4 €"], False, [1200.5, -3, 4]),
    ],
)
def test_numbers_as_people_write_them(cells, decimal_comma, expected):
    values, unreadable = read(cells, decimal_comma=decimal_comma)
    assert_array_equal(values, expected)
    assert not unreadable.any()


def test_unreadable_cells_are_told_from_empty_ones():
    values, unreadable = read(["0.5", "high", "", "1 2", "1.2.3", "%", "0,25", "1,234"])
    assert_array_equal(values, [0.5, nan, nan, nan, nan, nan, 0.25, nan])
    assert unreadable.tolist() == [False, True, False, True, True, True, False, True]


def test_an_ambiguous_comma_is_refused():
    with pytest.raises(InputError, match=r"'score', '1,234' could be 1234 or 1\.234; write"):
        read(["1,234", "17"])


def test_a_list_is_refused_with_the_way_into_it():
    with pytest.raises(InputError, match=r"score\.0"):
        read([[0.1, 0.9]])


def test_printed_floats_come_back_exactly_with_either_mark():
    numbers = np.random.default_rng(1).normal(size=500) * 10.0 ** np.arange(-250, 250)
    for mark in ".,":
        assert_array_equal(read([repr(x).replace(".", mark) for x in numbers.tolist()] + ["x"])[0][:-1], numbers)


@pytest.mark.parametrize(("cells", "read_before"), [(["7", "8", "1,234"], False), (["1,234"], True)])
def test_a_stray_ambiguous_number_is_unreadable_and_many_are_an_error(cells, read_before):
    def unreadable(cells):
        return read_numbers(pa.chunked_array([cells]), name="x", decimal_comma=False, read_before=read_before)[1]

    assert unreadable(cells).tolist() == [cell == "1,234" for cell in cells]
    with pytest.raises(InputError, match="could be 1234 or"):
        unreadable(cells * 6)
