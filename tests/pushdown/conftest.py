import pytest

from support.engines import Files, PostgresTables, spark_cluster
from support.postgres import postgres_server


@pytest.fixture(scope="package")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture(scope="package")
def spark(tmp_path_factory):
    with spark_cluster(tmp_path_factory.mktemp("spark")) as ways:
        yield ways


@pytest.fixture
def database(postgres):
    return PostgresTables(postgres)


@pytest.fixture(params=["postgres", pytest.param("cluster", marks=[pytest.mark.slow, pytest.mark.timeout(900)])])
def tables(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("database")
    return Files(tmp_path / "lake", type="spark", timeout="4m", **request.getfixturevalue("spark")[request.param])
