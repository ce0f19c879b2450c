"""Object storage, on a real SeaweedFS."""

import gzip
import io
import os
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fairwatch.plugin import InputError
from fairwatch_plugins.sources.file import fetching, following
from support.files import follower
from support.numbered_log import numbers
from support.s3 import SECRET_KEY
from support.servers import free_port

COLUMNS = ("n", "sex")


def csv_rows(numbers):
    return "n,sex\n" + "".join(f"{n},F\n" for n in numbers)


@pytest.fixture
def opened(monkeypatch):
    """The names of the objects that are fetched."""
    names, open_raw = [], fetching.open_raw

    def noting(found):
        names.append(found.name)
        return open_raw(found)

    monkeypatch.setattr(fetching, "open_raw", noting)
    monkeypatch.setattr(following, "open_raw", noting)
    return names


def test_every_format_is_read_from_a_prefix_a_glob_or_a_key(s3, tmp_path):
    url, parquet = s3.new_folder(), io.BytesIO()
    pq.write_table(pa.table({"n": [3], "sex": ["F"]}), parquet)
    s3.put(f"{url}/a.csv", csv_rows([0]).rstrip())
    s3.put(f"{url}/day=1/b c+é.csv.gz", gzip.compress(csv_rows([1]).encode()))
    s3.put(f"{url}/day=1/c.jsonl", '{"n": 2, "sex": "F"}\n')
    s3.put(f"{url}/day=2/d.parquet", parquet.getvalue())
    s3.put(f"{url}/day=2/_SUCCESS", "")
    s3.put(f"{url}/_temporary/e.csv", csv_rows([9]))
    s3.put(f"{url}0000/sibling.csv", csv_rows([9]))
    cases = {
        "": [0, 1, 2, 3],
        "/": [0, 1, 2, 3],
        "/a.csv": [0],
        "/*.csv": [0],
        "/**/*.csv*": [0, 1],
        "/day=*": [1, 2, 3],
    }
    for ending, expected in cases.items():
        assert numbers(follower(tmp_path, url + ending, COLUMNS, s3=s3.options)) == expected, ending


def test_large_objects_are_streamed(s3, tmp_path):
    url, parquet, count = s3.new_folder(), io.BytesIO(), 500_000
    pq.write_table(pa.table({"n": range(count), "sex": ["F"] * count}), parquet)
    text = csv_rows(range(count)).encode()
    for name, data in {"a.parquet": parquet.getvalue(), "b.csv": text, "c.csv.gz": gzip.compress(text, 1)}.items():
        assert len(data) > fetching.SMALL_OBJECT_BYTES
        s3.put(f"{url}/{name}", data)
        source = follower(tmp_path, f"{url}/{name}", COLUMNS, s3=s3.options).make()
        assert sum(batch.rows.num_rows for batch in source.read({})) == count


def test_an_object_put_again_with_more_rows_gives_only_those(s3, tmp_path):
    url = s3.new_folder() + "/a.csv"
    reader = follower(tmp_path, url, COLUMNS, s3=s3.options)
    for stop in (5, 5, 9):
        s3.put(url, csv_rows(range(stop)))
        assert numbers(reader) == list(range(stop))


def test_an_object_put_again_within_the_second_with_the_same_size_is_noticed(s3, tmp_path):
    url = s3.new_folder() + "/a.csv"
    reader = follower(tmp_path, url, COLUMNS, s3=s3.options)
    for number in range(4):
        s3.put(url, csv_rows([number]))
        assert numbers(reader) == list(range(number + 1))


@pytest.mark.timeout(3600)
def test_old_objects_are_not_fetched_again_and_a_late_one_that_sorts_first_is(s3, tmp_path, opened):
    count = int(os.environ.get("OLD_OBJECTS", 300))  # 100,000 take many minutes to upload.
    url = s3.new_folder()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: s3.put(f"{url}/{n // 1000:03}/{n}.csv", csv_rows([n])), range(1, count + 1)))
    reader = follower(tmp_path, url, COLUMNS, s3=s3.options, settle="0s")
    with pytest.raises(InputError, match="no column 'sexe'"):
        follower(tmp_path, url, ("n", "sexe"), s3=s3.options).poll()
    assert len(opened) < 10
    assert numbers(reader) == list(range(1, count + 1))
    opened.clear()
    assert reader.poll() == []
    s3.put(f"{url}/000/0.csv", csv_rows([0]))
    assert [len(batch.cursor) for batch in reader.poll()] == [2]
    assert opened == [f"{url}/000/0.csv"]
    assert len(reader.rows) == count + 1


def test_a_bad_object_is_named_in_every_pass_and_fetched_again_once_it_changes(s3, tmp_path, opened):
    url = s3.new_folder()
    s3.put(f"{url}/old.csv", "n,gender\n0,F\n")
    s3.put(f"{url}/new.csv", csv_rows([1]))
    reader = follower(tmp_path, url, COLUMNS, s3=s3.options, settle="0s")
    for _ in range(3):
        with pytest.raises(InputError, match=r"old\.csv: there is no column 'sex'"):
            reader.poll()
    assert len(opened) == 2
    s3.put(f"{url}/old.csv", csv_rows([0]))
    assert numbers(reader) == [0, 1]


def test_a_prefix_with_no_objects_yet_is_no_data_and_a_missing_bucket_is_an_error(s3, tmp_path):
    assert follower(tmp_path, s3.new_folder() + "/*.csv", COLUMNS, s3=s3.options).poll() == []
    for path in ("s3://no-such-bucket/logs/*.csv", s3.new_folder() + "/a.csv"):
        with pytest.raises(InputError, match="no such"):
            follower(tmp_path, path, COLUMNS, s3=s3.options).poll()


@pytest.mark.parametrize(
    "change", [{"secret_key": "wrong-" + SECRET_KEY}, {"access_key": "wrong-key"}, {"endpoint": None}]
)
def test_a_wrong_key_or_a_server_that_is_down_is_an_error_without_secrets(s3, tmp_path, change):
    url = s3.new_folder()
    s3.put(f"{url}/a.csv", csv_rows([0]))
    options = {**s3.options, **{key: value or f"http://127.0.0.1:{free_port()}" for key, value in change.items()}}
    reader = follower(tmp_path, url, COLUMNS, s3=options)
    with pytest.raises(InputError, match=f"cannot list {url}") as fault:
        reader.poll()
    shown = f"{fault.value} {reader.make().identity()} {reader.make().options!r}"
    assert options["secret_key"] not in shown
    assert options["access_key"] not in shown


def test_while_the_server_is_down_no_position_is_given_up(s3, tmp_path):
    url = s3.new_folder()
    s3.put(f"{url}/a.csv", csv_rows([0]))
    reader = follower(tmp_path, url, COLUMNS, s3=s3.options)
    reader.poll()
    cut_off = follower(tmp_path, url, COLUMNS, s3={**s3.options, "secret_key": "expired"})
    cut_off.cursor = reader.cursor
    with pytest.raises(InputError):
        cut_off.poll()
    assert cut_off.cursor == reader.cursor


def test_the_usual_environment_variables_serve_in_place_of_settings(s3, tmp_path, monkeypatch):
    url = s3.new_folder()
    s3.put(f"{url}/a.csv", csv_rows([0]))
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", s3.endpoint)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", s3.options["access_key"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
    assert numbers(follower(tmp_path, url, COLUMNS)) == [0]
