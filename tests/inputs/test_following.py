"""Each row of a log is read once, whatever happens to the file. No reader here has ids to fall back on."""

import gzip
import os
import random
import shutil
from itertools import count

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fairwatch.plugin import InputError
from fairwatch_plugins.sources.file import content, following, gathering, parquet
from support.files import append, follower, leave_alone
from support.numbered_log import COLUMNS, HEADER, numbers, rows


def compress(path):
    packed = path.with_name(path.name + ".gz")
    packed.write_bytes(gzip.compress(path.read_bytes()))
    shutil.copystat(path, packed)
    path.unlink()


def test_a_file_that_has_not_changed_is_not_opened(reader, monkeypatch):
    monkeypatch.setattr(content.Content, "__init__", None)
    assert reader.poll() == []


def test_of_a_large_log_only_the_ends_and_the_new_rows_are_read(log, monkeypatch):
    append(log, rows(10, 100_000))
    reader = follower(log.parent, log.name, COLUMNS)
    reader.poll()
    sizes, stored = [], content.Content._stored

    def counted(*arguments):
        for chunk in stored(*arguments):
            sizes.append(len(chunk))
            yield chunk

    monkeypatch.setattr(content.Content, "_stored", counted)
    append(log, rows(100_000, 100_002))
    assert [batch.rows.num_rows for batch in reader.poll()] == [2]
    assert sum(sizes) < 3 * content.HEAD_BYTES < log.stat().st_size


@pytest.mark.parametrize("new_name", ["log.csv.1", "log.csv-20250304", "log-2025-03-04.csv", "old.csv"])
def test_rows_written_just_before_and_after_a_rename_are_read(log, reader, new_name):
    append(log, rows(10, 12))
    old = log.rename(log.with_name(new_name))
    log.write_text(HEADER + rows(14, 40))
    assert len(numbers(reader)) == 38
    append(old, rows(12, 14))
    assert numbers(reader) == list(range(40))


def test_a_log_that_is_rotated_and_not_yet_begun_again_is_no_fault(log, reader):
    log.rename(log.with_name("log.csv.1"))
    assert numbers(reader) == list(range(10))


def test_a_copy_is_not_read_beside_its_original_and_takes_over_at_truncation(log, reader):
    append(log, rows(10, 12))
    copy = log.with_name("log.csv.1")
    copy.write_bytes(log.read_bytes()[:40])
    assert numbers(reader) == list(range(12))
    append(log, rows(12, 15))
    shutil.copy(log, copy)
    log.write_text(HEADER + rows(15, 50))
    assert numbers(reader) == list(range(50))


def test_a_log_whose_writer_does_not_repeat_the_header_is_read_on_after_truncation(log, reader):
    shutil.copy(log, log.with_name("log.csv.1"))
    log.write_text(rows(10, 20))
    assert numbers(reader) == list(range(20))
    append(log, rows(20, 22))
    assert numbers(reader) == list(range(22))


def test_a_log_compressed_after_rotation_gives_only_its_unread_rows(log, reader):
    append(log, rows(10, 12))
    compress(log.rename(log.with_name("log.csv.1")))
    log.write_text(HEADER + rows(12, 13))
    assert numbers(reader) == list(range(13))


def test_a_rotation_that_came_and_went_between_two_polls_is_read(log, reader):
    log.rename(log.with_name("log.csv.2"))
    log.with_name("log.csv.1").write_text(HEADER + rows(10, 20))
    log.write_text(HEADER + rows(20, 30))
    assert numbers(reader) == list(range(30))


def test_neighbours_that_the_path_does_not_name_stay_unread(log):
    log.with_name("log.csv.1").write_text(HEADER + rows(100, 110))
    leave_alone(log.with_name("log.csv.1"))
    reader = follower(log.parent, log.name, COLUMNS)
    reader.poll()
    log.with_name("log-2.csv").write_text(HEADER + rows(200, 210))
    log.write_text(HEADER + rows(10, 12))
    assert numbers(reader) == list(range(12))


@pytest.mark.parametrize("stop", [11, 20, 90])
def test_a_file_overwritten_with_other_rows_is_read_from_its_start(log, reader, stop):
    log.write_text(HEADER + rows(10, stop))
    assert numbers(reader) == list(range(stop))


def test_an_export_written_again_with_more_rows_gives_only_those(log, reader):
    log.with_name("next.tmp").write_text(HEADER + rows(0, 500))
    log.with_name("next.tmp").replace(log)
    assert numbers(reader) == list(range(500))
    for caught_at in (0, 2000):
        log.write_text((HEADER + rows(0, 600))[:caught_at])
        assert len(numbers(reader)) == 500
    log.write_text(HEADER + rows(0, 600))
    assert numbers(reader) == list(range(600))


def test_a_file_cut_back_to_its_first_rows_gives_none_of_them_again(log, reader):
    append(log, rows(10, 500))
    reader.poll()
    log.write_text(HEADER + rows(0, 300))
    leave_alone(log)
    assert numbers(reader) == list(range(500))
    append(log, rows(500, 502))
    assert numbers(reader) == list(range(502))


def test_a_shorter_report_that_shares_only_its_titles_with_the_last_is_read(log):
    titles = "A title that is the same each day, and so long that it fills a check\n" * 5 + HEADER
    reader = follower(log.parent, log.name, COLUMNS)
    for start, stop in [(0, 50), (50, 55)]:
        log.write_text(titles + rows(start, stop))
        leave_alone(log)
        assert numbers(reader) == list(range(stop))


@pytest.mark.parametrize("more", ["", rows(20_000, 20_010)], ids=["same size", "grown"])
def test_a_cell_corrected_in_the_middle_is_read_where_rows_have_ids(log, more):
    log.write_text(HEADER + rows(0, 20_000))
    leave_alone(log)
    reader = follower(log.parent, log.name, COLUMNS, identified=True)
    reader.poll()
    log.write_text(log.read_text().replace("\n15000,F", "\n15000,M") + more)
    reader.poll()
    assert [row["sex"] for row in reader.rows if row["n"] == "15000"] == ["F", "M"]


def test_two_files_with_the_same_rows_both_count_and_two_names_for_one_file_do_not(log):
    shutil.copy(log, log.with_name("monday.csv"))
    log.with_name("latest.csv").symlink_to(log)
    assert numbers(follower(log.parent, ["*.csv", "log.csv"], COLUMNS)) == sorted([*range(10)] * 2)


def test_a_file_that_goes_away_and_comes_back_is_not_read_again(log, tmp_path_factory):
    reader = follower(log.parent, "*.csv", COLUMNS)
    reader.poll()
    away = shutil.move(log, tmp_path_factory.mktemp("away"))
    reader.poll()
    shutil.copy(away, log)
    assert numbers(reader) == list(range(10))


def test_the_cursor_forgets_files_that_are_long_gone(log, monkeypatch):
    monkeypatch.setattr(following, "REMEMBERED_SECONDS", -1)
    reader = follower(log.parent, "*.csv", COLUMNS)
    for day in range(1, 30):
        reader.poll()
        log.unlink()
        log = log.with_name(f"day{day}.csv")
        log.write_text(HEADER + rows(day * 10, day * 10 + 10))
    assert numbers(reader) == list(range(300))
    assert len(reader.cursor) <= 5


def test_a_folder_restored_elsewhere_is_not_read_again(log, reader, tmp_path_factory):
    restored = shutil.copytree(log.parent, tmp_path_factory.mktemp("new") / "logs", copy_function=shutil.copy)
    moved = follower(restored, "log.csv", COLUMNS)
    moved.cursor = reader.cursor
    assert numbers(moved) == []


def test_a_cursor_of_a_newer_version_is_refused(reader):
    reader.cursor["version"] += 1
    with pytest.raises(InputError, match="newer fairwatch"):
        reader.poll()


def test_a_gzip_file_is_followed_while_it_is_written(tmp_path):
    packed = gzip.compress((HEADER + rows(0, 3000)).encode()) + gzip.compress(rows(3000, 3010).encode())
    reader = follower(tmp_path, "*.gz", COLUMNS)
    for start in range(0, len(packed), 997):
        append(tmp_path / "a.csv.gz", packed[start : start + 997])
        reader.poll()
    assert numbers(reader) == list(range(3010))
    assert reader.set_aside == []


def test_a_bad_file_is_named_on_every_poll_and_holds_up_no_other(log):
    log.with_name("bad.csv").write_text("n,gender,score\n1,F,0.5\n")
    leave_alone(log.with_name("bad.csv"))
    reader = follower(log.parent, "*.csv", COLUMNS)
    for stop in (11, 12):
        append(log, rows(stop - 1, stop))
        with pytest.raises(InputError, match=r"bad\.csv: there is no column 'sex'"):
            reader.poll()
        assert len(reader.rows) == stop
    log.with_name("bad.csv").write_text(HEADER + rows(12, 13))
    assert numbers(reader) == list(range(13))


def test_a_parquet_file_is_read_once_it_is_whole_and_read_on_when_it_is_written_again(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_ROWS", 300)
    monkeypatch.setattr(gathering, "_ENOUGH_ROWS", 1)
    path, reader = tmp_path / "a.parquet", follower(tmp_path, "*.parquet", ("n", "sex"))

    def export(start, stop):
        pq.write_table(pa.table({"n": range(start, stop), "sex": ["F"] * (stop - start)}), path, row_group_size=170)

    export(0, 100)
    os.truncate(path, 50)
    assert numbers(reader) == []
    for stop in (100, 130, 1000):
        export(0, stop)
        reader.poll(stop_after=2)
        assert numbers(reader) == list(range(stop))
    path.rename(tmp_path / "b.parquet")
    export(1000, 2500)
    assert numbers(reader) == list(range(2500))


@pytest.mark.parametrize("path", ["log.csv", "log.csv*"])
@pytest.mark.parametrize("seed", range(12))
def test_no_row_is_lost_or_doubled_by_random_writes_rotations_and_crashes(tmp_path, monkeypatch, seed, path):
    monkeypatch.setattr(content, "CHUNK_BYTES", 200)
    monkeypatch.setattr(gathering, "_ENOUGH_ROWS", 1)
    random_ = random.Random(seed)
    log, reader = tmp_path / "log.csv", follower(tmp_path, path, COLUMNS, settle="1y")
    clock, written, held = count(log.parent.stat().st_mtime_ns - 10**12, 10**9), 0, HEADER

    def write(text):
        append(log, text)
        os.utime(log, ns=(now := next(clock), now))

    write("")
    reader.poll()
    for _ in range(60):
        step = random_.choice(["write", "write", "write", "poll", "poll", "crash", "rename", "copy", "compress"])
        if step == "write":
            held += rows(written, written := written + random_.randint(1, 40))
            cut = random_.randint(0, len(held))
            write(held[:cut])
            held = held[cut:]
        elif step in ("poll", "crash"):
            reader.poll(stop_after=random_.randint(0, 2) if step == "crash" else None)
        elif step == "compress":
            for old in list(tmp_path.glob("log.csv.*[0-9]")):
                compress(old)
        else:
            write(held)
            for old in sorted(tmp_path.glob("log.csv.*"), key=lambda old: -int(old.name.split(".")[2])):
                number = old.name.split(".")[2]
                old.rename(old.with_name(old.name.replace(number, str(int(number) + 1))))
            if step == "copy":
                shutil.copy2(log, tmp_path / "log.csv.1")
                reader.poll(stop_after=random_.randint(0, 3))
                os.truncate(log, 0)
            else:
                log.rename(tmp_path / "log.csv.1")
            write("")
            held = HEADER
    write(held)
    assert numbers(reader) == list(range(written))
    assert reader.set_aside == []


@pytest.mark.parametrize("undo", ["written again", "renamed back", "swapped", "after a gap"])
@pytest.mark.parametrize("corrected", [rows(0, 5) + rows(50, 55), rows(0, 5) + rows(500, 520)], ids=["alike", "longer"])
def test_with_ids_an_earlier_version_that_is_put_back_is_read_again(log, undo, corrected):
    reader, first = follower(log.parent, log.name, COLUMNS, identified=True), log.read_text()
    reader.poll()
    backup = log.rename(log.with_name("log.csv.bak")) if undo in ("renamed back", "swapped") else None
    log.write_text(HEADER + corrected)
    leave_alone(log)
    assert sum(batch.rows.num_rows for batch in reader.poll()) == corrected.count("\n")
    if undo in ("swapped", "after a gap"):
        log.rename(log.with_name("log.csv.1"))
    if undo == "after a gap":
        reader.poll()
    if backup:
        backup.rename(log)
    else:
        log.write_text(first)
    assert sum(batch.rows.num_rows for batch in reader.poll()) == 10
    assert sum(batch.rows.num_rows for batch in reader.poll()) == 0


def test_with_ids_a_compressed_export_is_read_again_when_restored_and_not_when_unpacked(tmp_path):
    export, reader = tmp_path / "a.csv.gz", follower(tmp_path, "a.csv*", COLUMNS, identified=True)
    for start in (0, 10, 0):
        export.write_bytes(gzip.compress((HEADER + rows(start, start + 10)).encode()))
        assert sum(batch.rows.num_rows for batch in reader.poll()) == 10
    reader = follower(tmp_path, "a.csv*", COLUMNS, identified=True)
    reader.poll()
    export.with_suffix("").write_bytes(gzip.decompress(export.read_bytes()))
    export.unlink()
    assert sum(batch.rows.num_rows for batch in reader.poll()) == 0


def test_with_ids_rotation_brings_no_old_rows_back(log):
    reader = follower(log.parent, log.name, COLUMNS, identified=True)
    for start in range(10, 60, 10):
        assert sum(batch.rows.num_rows for batch in reader.poll()) == 10
        for old, new in (("log.csv.1", "log.csv.2"), ("log.csv", "log.csv.1")):
            if log.with_name(old).exists():
                log.with_name(old).replace(log.with_name(new))
        log.write_text(HEADER + rows(start, start + 10))
