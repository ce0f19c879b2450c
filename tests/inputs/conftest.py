import pytest

from support.files import follower, leave_alone
from support.numbered_log import COLUMNS, HEADER, numbers, rows
from support.s3 import s3_server


@pytest.fixture(scope="session")
def s3():
    with s3_server() as server:
        yield server


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text(HEADER + rows(0, 10))
    leave_alone(path, 5)
    return path


@pytest.fixture(params=["log.csv", "log.csv*", "."])
def reader(log, request):
    reader = follower(log.parent, request.param, COLUMNS)
    assert numbers(reader) == list(range(10))
    return reader
