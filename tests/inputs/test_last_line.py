"""A last line without a line break is read once it is whole, and once only."""

import time

import pytest

from fairwatch_plugins.sources.file import gathering
from support.files import append, follower, leave_alone
from support.numbered_log import COLUMNS, HEADER, numbers, rows


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'title\r\nn,sex,score\r\n1,"F, or\r\nso",0.25\r\n2,M,0.5\r\n3,é,0.75\r\n'),
        ("a.csv", "sex,score,n\nF,0.25,1\nM,0.5,0\nF,0.75,1\nF,0.75,0\nM,1,1\n"),
        ("a.jsonl", '{"n": 1, "sex": "é", "score": 0.25}\n{"n": 2, "sex": "}", "score": 0.5}\n'),
    ],
)
def test_a_file_written_a_byte_at_a_time_gives_the_rows_of_the_whole_file(tmp_path, name, text):
    reader = follower(tmp_path, name, COLUMNS)
    (tmp_path / name).touch()
    for byte in text.encode():
        append(tmp_path / name, bytes([byte]))
        reader.poll()
    whole = follower(tmp_path, name, COLUMNS, follow=False)
    whole.poll()
    assert reader.rows == whole.rows != []
    assert reader.set_aside == []


def test_a_last_row_without_a_line_break_is_read_once_the_file_has_settled_and_once_only(log, reader):
    append(log, "10,F,0.5")
    assert numbers(reader) == list(range(10))
    leave_alone(log)
    assert numbers(reader) == list(range(11))
    append(log, "\n" + rows(11, 12))
    assert numbers(reader) == list(range(12))
    assert reader.set_aside == []


def test_a_row_that_goes_on_after_it_was_read_is_reported_and_not_read_again(log, reader):
    append(log, "10,F,0.5")
    leave_alone(log)
    reader.poll()
    append(log, "9")
    reader.poll()
    append(log, "\n" + rows(11, 12))
    assert numbers(reader) == list(range(12))
    assert [(entry.reason, entry.where[:15]) for entry in reader.set_aside] == [("late_line_end", "log.csv line 12")]


@pytest.mark.parametrize(
    ("name", "start", "rest"),
    [
        ("a.csv", HEADER + "0,F", ",0.5\n"),
        ("a.csv", HEADER + '0,F,"0.', '5"\n'),
        ("a.jsonl", '\n{"n": 0, "sex": "F"', ', "score": 0.5}\n'),
    ],
)
def test_a_row_that_is_left_unfinished_is_reported_once_and_still_read_if_it_is_finished(tmp_path, name, start, rest):
    append(tmp_path / name, start)
    reader = follower(tmp_path, name, COLUMNS)
    assert (numbers(reader), reader.set_aside) == ([], [])
    leave_alone(tmp_path / name)
    assert numbers(reader) == numbers(reader) == []
    append(tmp_path / name, rest)
    assert numbers(reader) == [0]
    assert [(entry.reason, entry.where) for entry in reader.set_aside] == [("unfinished_line", f"{name} line 2")]


def test_a_settled_last_row_with_a_line_break_in_a_cell_is_read(log, reader):
    append(log, '10,"F\nx",0.5')
    leave_alone(log)
    assert (numbers(reader), reader.set_aside) == (list(range(11)), [])


def test_neither_a_slow_pass_nor_a_writers_fast_clock_makes_a_half_written_row_look_finished(log, monkeypatch):
    monkeypatch.setattr(gathering, "_ENOUGH_ROWS", 1)
    log.with_name("now.csv").write_text(HEADER + "10,F,0.")
    log.with_name("ahead.csv").write_text(HEADER + "11,F,0.")
    leave_alone(log.with_name("ahead.csv"), -600)
    batches = follower(log.parent, "*.csv", COLUMNS).make().read({})
    assert next(batches).rows.num_rows == 10
    later = time.time() + 300
    monkeypatch.setattr(time, "time", lambda: later)
    assert sum(batch.rows.num_rows for batch in batches) == 0


def test_a_line_cut_at_the_edge_of_a_writers_buffer_waits_longer(log, reader):
    append(log, "10,F,0.".rjust(4096 - log.stat().st_size, "\n"))
    leave_alone(log)
    assert numbers(reader) == list(range(10))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", '{"n": 0, "y": 1}\n{"n": 1, "y": 0}\n{"n": 2, "y": 1}'),
        ("a.csv", "n,y\n0,1\n1,0\n2,1"),
        ("a.csv", "n,y\n0,approved\n1,denied\n2,denied"),
        ("a.csv", "n,y,note\n0,0.1,a\n1,0.2,b\n2,0.3,half a no"),
    ],
)
def test_a_last_row_that_cannot_change_any_more_is_read_at_once(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert numbers(follower(tmp_path, name, ("n", "y"))) == [0, 1, 2]
